// Package conversation runs conversations: the inbox, the turn and the model's history.
//
// A conversation is an append-only log of events in the store. Every change is
// decided against the whole log and appended only if the log has not grown
// meanwhile, so several gateways can share it with no other coordination.
// Readers follow the log with a Cursor, and a turn never waits for them.
package conversation

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/gatehouse/gatehouse/engine/budget"
	"github.com/gatehouse/gatehouse/engine/event"
	"github.com/gatehouse/gatehouse/engine/principal"
	"github.com/gatehouse/gatehouse/engine/route"
	"github.com/gatehouse/gatehouse/engine/store"
	"github.com/gatehouse/gatehouse/plugins/sdk"
)

// Errors that a mount translates. Any other comes from the store or from a gate.
var (
	ErrNotFound = errors.New("no such conversation")
	ErrInvalid  = errors.New("invalid request")
	ErrLimit    = errors.New("limit reached")
	ErrDraining = errors.New("the gateway is shutting down")
	// ErrRewound follows a failover to a replica that lagged. Opening the conversation again gives what is left.
	ErrRewound = errors.New("the store has lost the latest part of this conversation; load it again")
)

// Config is what a Service needs. Its functions answer from the current file.
type Config struct {
	Store   store.Store
	Routes  route.Dispatcher
	Budgets *budget.Meter
	// Agent returns nil for a name that the file does not declare.
	Agent func(name string) *Agent
	// MaxTurns returns how many turns one principal may have running on this gateway.
	MaxTurns func() int
	Log      *slog.Logger
	// OnTurn and OnModelCall, if set, hear of each turn and model call as it ends.
	OnTurn      func(agent string, stop event.Stop, took time.Duration)
	OnModelCall func(agent, model string, usage event.Usage, err error)
}

// Service holds the conversations that are in use on this gateway.
type Service struct {
	config Config
	// ctx ends at Close. Writes use it, so that they outlive the request that asked for them.
	ctx     context.Context
	stop    context.CancelFunc
	work    sync.WaitGroup
	turns   turns
	flushes flushSchedule

	mu   sync.Mutex
	live map[string]*Conversation
}

// Start ends the turns that a dead gateway left running, and returns the service.
func Start(ctx context.Context, config Config) (*Service, error) {
	s := &Service{config: config, live: map[string]*Conversation{}, turns: turns{running: map[principal.ID]int{}}}
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.turns.ctx, s.turns.cancel = context.WithCancel(s.ctx)
	if err := s.recoverAbandoned(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("looking for interrupted turns: %w", err)
	}
	s.startUpkeep()
	return s, nil
}

// Opening describes a new conversation.
type Opening struct {
	Agent   string
	Owner   *principal.Principal
	Project sdk.Project
	// Key, if set, makes a repeated request return the conversation that the first one made.
	Key string
}

// Create makes a conversation. The caller must Release it.
func (s *Service) Create(ctx context.Context, opening Opening) (*Conversation, error) {
	head := store.Head{
		ID: opening.id(), Agent: opening.Agent, Owner: opening.Owner.ID, OwnerName: opening.Owner.Name,
		Cwd: opening.Project.Cwd, Directories: opening.Project.Directories, Updated: now(),
	}
	switch err := s.config.Store.Create(ctx, head); {
	case errors.Is(err, store.ErrExists):
		return s.OpenOwned(ctx, head.ID, head.Owner, head.Agent)
	case err != nil:
		return nil, fmt.Errorf("storing the conversation: %w", err)
	}
	return s.hold(head, newState(head)), nil
}

const idLength = 26

func validID(id string) bool {
	return len(id) == idLength && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

func (o Opening) id() string {
	if o.Key == "" {
		return strings.ToLower(rand.Text()[:idLength])
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q%q", o.Owner.Issuer, o.Owner.Subject, o.Agent, o.Key))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:idLength])
}

// Open returns anyone's conversation, or ErrNotFound. The caller must Release it.
func (s *Service) Open(ctx context.Context, id string) (*Conversation, error) {
	if !validID(id) {
		return nil, ErrNotFound
	}
	if c := s.holdLive(id); c != nil {
		return c, nil
	}
	head, err := s.config.Store.Head(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrNotFound
	} else if err != nil {
		return nil, fmt.Errorf("reading the conversation: %w", err)
	}
	return s.hold(head, nil), nil
}

// OpenOwned is Open, except that it finds only the owner's conversations with that agent.
func (s *Service) OpenOwned(ctx context.Context, id string, owner principal.ID, agent string) (*Conversation, error) {
	c, err := s.Open(ctx, id)
	if err != nil {
		return nil, err
	}
	if head := c.Head(); head.Owner != owner || head.Agent != agent {
		c.Release()
		return nil, ErrNotFound
	}
	return c, nil
}

func (s *Service) holdLive(id string) *Conversation {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.live[id]
	if c != nil {
		c.holders++
	}
	return c
}

func (s *Service) hold(head store.Head, loaded *state) *Conversation {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.live[head.ID]
	if c == nil {
		c = &Conversation{service: s, id: head.ID, agent: head.Agent, state: loaded, view: view{head: head}}
		s.live[head.ID] = c
	}
	c.holders++
	c.used.Store(true)
	return c
}

// Expire deletes the idle conversations last used before the given time, and counts them.
func (s *Service) Expire(ctx context.Context, before time.Time) (int, error) {
	ids, err := s.config.Store.Expire(ctx, before)
	for _, id := range ids {
		s.refreshLater(id)
	}
	return len(ids), err
}

// Close stops everything at once and writes nothing more. Without a Drain
// before it, it leaves the store as a crash would.
func (s *Service) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.work.Wait()
}

// spawn runs work in a goroutine that Close waits for, and reports whether it did.
func (s *Service) spawn(work func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.work.Go(work)
	return true
}

func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }
