package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/gatehouse/gatehouse/cmd/internal/profile"
	"github.com/gatehouse/gatehouse/policies"
)

// gatewayFile is an ordinary deployment, except that one principal may do the work of thousands.
const gatewayFile = `
include = ["editor.hcl"]
%s
limits {
  connections   = 1000000
  running_turns = 1000000
}
server "main" {
  listen = "127.0.0.1:0"
  wall   = wall.staff
  mount "acp" {}
}
wall "staff" {
  local {}
}
provider "scripted" {
  api      = "openai-compatible"
  base_url = %q
}
model "mock" {
  provider       = provider.scripted
  id             = "mock"
  context_tokens = 10000000
}
agent "coder" {
  system = "You are a coding agent."
  models = [model.mock]
  modes  = ["ask", "accept_edits", "plan"]
  routes = [
    route.read_file, route.list_files, route.search_files, route.write_file,
    route.edit_file, route.run_command, route.open_url, route.update_plan,
  ]
}
`

// gateway is a trial's "gatehouse serve".
type gateway struct {
	trial      *trial
	process    *process
	url, token string
	// target is how editors in this process reach it.
	target *profile.Target

	// With PostgreSQL, admin made the database, and storeURL leads to it.
	admin              *pgx.Conn
	database, storeURL string
}

func (g *gateway) setUp() error {
	t, store := g.trial, `store "badger" {}`
	if t.postgres != "" {
		if err := g.createDatabase(); err != nil {
			return err
		}
		store = `store "postgres" { url = env("DATABASE_URL") }`
	}
	if err := errors.Join(
		os.WriteFile(filepath.Join(t.dir, "gateway.hcl"), fmt.Appendf(nil, gatewayFile, store, t.modelURL), 0o600),
		os.WriteFile(filepath.Join(t.dir, "editor.hcl"), []byte(policies.Editor), 0o600),
	); err != nil {
		return err
	}
	if err := g.start(); err != nil {
		return err
	}
	mint := g.command("token", "--subject", "bench")
	mint.Stderr = t.log
	token, err := mint.Output()
	if err != nil {
		return fmt.Errorf("making a token: %w", err)
	}
	g.token = strings.TrimSpace(string(token))
	g.target, err = profile.New(profile.Direct{
		URL: g.url, CAFile: g.caFile(), Source: "the benchmark",
		Token: func(context.Context) (string, error) { return g.token, nil },
	})
	return err
}

func (g *gateway) caFile() string { return filepath.Join(g.trial.dir, ".gatehouse", "ca.pem") }

func (g *gateway) command(args ...string) *exec.Cmd {
	cmd := exec.Command(g.trial.program, args...)
	cmd.Dir = g.trial.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + g.trial.dir, "DATABASE_URL=" + g.storeURL,
		"GATEHOUSE_URL=" + g.url, "GATEHOUSE_TOKEN=" + g.token, "GATEHOUSE_CA_FILE=" + g.caFile(),
	}
	return cmd
}

// start returns once the gateway has logged that it is ready.
func (g *gateway) start() error {
	log, err := os.Open(g.trial.log.Name())
	if err != nil {
		return err
	}
	defer log.Close()
	if _, err := log.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	if g.process, err = g.trial.start(g.command("serve")); err != nil {
		return err
	}
	for lines := bufio.NewScanner(growing{log, g.process.exited}); lines.Scan(); {
		switch record := gjson.Parse(lines.Text()); record.Get("msg").Str {
		case "listening":
			g.url = record.Get("url").Str
		case "ready":
			return nil
		}
	}
	return errors.New("the gateway did not start")
}

// growing reads a file until its writer exits. A pipe would wake the benchmark for every line of the log.
type growing struct {
	file   *os.File
	exited <-chan struct{}
}

func (g growing) Read(p []byte) (int, error) {
	for {
		if n, err := g.file.Read(p); !errors.Is(err, io.EOF) {
			return n, err
		}
		select {
		case <-g.exited:
			return 0, io.EOF
		case <-time.After(time.Millisecond):
		}
	}
}

func (g *gateway) stop() {
	_ = g.process.cmd.Process.Signal(syscall.SIGTERM)
	g.process.await(time.Minute)
}

func (g *gateway) createDatabase() error {
	address, err := url.Parse(g.trial.postgres)
	if err != nil || address.Scheme == "" {
		return errors.New("--postgres takes a URL such as postgres://user@localhost/postgres")
	}
	if g.admin, err = pgx.Connect(g.trial.ctx, g.trial.postgres); err != nil {
		return err
	}
	g.database = "gatehouse_bench_" + strings.ToLower(rand.Text())
	query := address.Query()
	query.Del("dbname")
	address.Path, address.RawQuery = "/"+g.database, query.Encode()
	g.storeURL = address.String()
	_, err = g.admin.Exec(g.trial.ctx, "CREATE DATABASE "+g.database)
	return err
}

// writes returns how many transactions have written to the PostgreSQL server, in any database.
func (g *gateway) writes() (n int64, err error) {
	if g != nil && g.admin != nil {
		err = g.admin.QueryRow(g.trial.ctx, "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint").Scan(&n)
	}
	return n, err
}

func (g *gateway) close() {
	if g.admin != nil {
		ctx := context.WithoutCancel(g.trial.ctx)
		if _, err := g.admin.Exec(ctx, "DROP DATABASE IF EXISTS "+g.database+" WITH (FORCE)"); err != nil {
			g.trial.report.Failures = append(g.trial.report.Failures, fmt.Sprintf("dropping the database %s: %v", g.database, err))
		}
		_ = g.admin.Close(ctx)
	}
}
