package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gatehouse/gatehouse/engine/model/modeltest"
	"github.com/gatehouse/gatehouse/engine/testenv"
)

const ordersFile = standardModel + `
server "main" {
  listen = env("LISTEN")
  wall   = wall.staff
  mount "acp" {}
  mount "mcp" { routes = [route.lookup_order, route.refund] }
  mount "http" {
    routes = [route.lookup_order, route.refund]
    guests {
      routes = [route.lookup_order]
      allow "bots" { when = contains(principal.roles, "bot") }
    }
  }
  mount "ops" {
    authorize {
      allow "operators" { when = contains(principal.roles, "operator") }
    }
  }
}
wall "staff" {
  local {}
}
agent "support" {
  models = [model.scripted]
  routes = [route.lookup_order, route.refund, route.stock]
}
agent "other" { models = [model.scripted] }

route "lookup_order" {
  capability  = plugin.http.request
  description = "Look an order up"
  input "id" { type = string }
  settings = { method = "GET", url = "${env("ORDERS_URL")}/orders/{id}" }
  authorize {
    allow "everyone" { when = true }
    deny "sealed" {
      when   = input.id == "sealed"
      reason = "That order is sealed."
    }
  }
}
route "refund" {
  capability  = plugin.http.request
  description = "Refund an order"
  input "id" { type = string }
  settings = { method = "POST", url = "${env("ORDERS_URL")}/orders/{id}" }
  authorize {
    allow "managers" { when = contains(principal.roles, "manager") }
    ask "large" { when = input.id == "large" }
  }
}
route "stock" {
  capability  = plugin.http.request
  description = "Count the stock"
  settings    = { method = "GET", url = "${env("ORDERS_URL")}/orders/stock" }
  authorize {
    allow "everyone" { when = true }
  }
}
`

// startOrders serves ordersFile and more, in front of a small order service.
func startOrders(t testing.TB, more string, script modeltest.Handler) *gateway {
	t.Helper()
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch id := strings.TrimPrefix(r.URL.Path, "/orders/"); id {
		case "broken":
			http.Error(w, "out of order", http.StatusInternalServerError)
		case "slow":
			<-r.Context().Done()
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"order":%s,"state":"shipped"}`, quoted(id))
		}
	}))
	t.Cleanup(service.Close)
	g := newGateway(t, ordersFile+more, script)
	g.Env = append(g.Env, "ORDERS_URL="+service.URL)
	g.start()
	return g
}

// is fails the test unless the answer has that status and each of the parts.
func (a answer) is(t testing.TB, status int, parts ...string) answer {
	t.Helper()
	if a.Status != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(a.Body, part) }) {
		t.Fatalf("want %d and %q, got %d and %.2000s", status, parts, a.Status, a.Body)
	}
	if status >= 400 && (a.Header.Get("Content-Type") != "application/problem+json" || a.get("status").Int() != int64(status)) {
		t.Fatalf("this is no problem document: %s", a.Body)
	}
	return a
}

// openByHTTP returns the id of a new conversation with the agent support, and the path for its messages.
func openByHTTP(g *gateway, token string) (id, messages string) {
	g.t.Helper()
	return openWithAgent(g, token, "support")
}

func openWithAgent(g *gateway, token, agent string) (id, messages string) {
	g.t.Helper()
	sessions := "/api/agents/" + agent + "/sessions"
	id = g.request(token, "POST", sessions, "").is(g.t, 201).get("id").Str
	return id, sessions + "/" + id + "/messages"
}

func TestRoutesOverHTTPAndExec(t *testing.T) {
	t.Parallel()
	g := startOrders(t, "", nil)
	ada, manager := g.token("ada"), g.token("max", "manager")
	call := func(token, route, body string) answer { return g.request(token, "POST", "/api/routes/"+route, body) }

	if got := call(ada, "lookup_order", "\ufeff{\"id\": \"A-1\"}\r\n").is(t, 200); got.get("output.order").Str != "A-1" {
		t.Errorf("got %s", got.Body)
	}
	call("", "lookup_order", `{"id":"A-1"}`).is(t, 401)
	call(ada, "lookup_order", `{"id":"sealed"}`).is(t, 403, "That order is sealed.")
	call(ada, "refund", `{"id":"A-1"}`).is(t, 403)
	call(manager, "refund", `{"id":"A-1"}`).is(t, 200)
	call(manager, "refund", `{"id":"large"}`).is(t, 403)
	for _, bad := range []string{"", "{", "[]", `{"id":1}`, `{"id":"A-1","id":"sealed"}`, strings.Repeat("[", 1<<20)} {
		call(ada, "lookup_order", bad).is(t, 422)
	}
	call(ada, "lookup_order", `{"id":"broken"}`).is(t, 502, "out of order")
	call(ada, "lookup_order", strings.Repeat(" ", 4<<20+1)).is(t, 413, "4 MiB")
	call(ada, "stock", "").is(t, 404, "no route")
	call(ada, "../routes/refund", "").is(t, 404)
	g.request(ada, "GET", "/api/routes/refund", "").is(t, 405, "POST")

	g.run(ada, "exec", "lookup_order", `{"id":"A\u202e1"}`).ended(t, 0, `"order": "A\u202e1"`)
	piped := g.command(ada, "exec", "--json", "--url", g.URL+"/acp", "lookup_order", "-")
	piped.Stdin = strings.NewReader("\ufeff{\"id\":\r\n\"é\"}\r\n")
	finish(t, piped).ended(t, 0, `"output": {`, `"order": "é"`)
	g.run(ada, "exec", "lookup_order", `{"id":"sealed"}`).ended(t, 4, "That order is sealed.")
	g.run(ada, "exec", "lookup_order").ended(t, 1, "id")
	g.run(ada, "exec", "lookup_order", `{id:1}`).ended(t, 2, "not JSON")
	g.run(ada, "exec", "stock").ended(t, 1, "no route")
	if list := g.run(ada, "exec", "--list").ended(t, 0, "lookup_order"); strings.Contains(list.Stdout, "refund") {
		t.Errorf("ada is offered:\n%s", list.Stdout)
	}
}

func TestAKeyPostsAMessageExactlyOnce(t *testing.T) {
	t.Parallel()
	g := startOrders(t, "", nil)
	ada := g.token("ada")
	open := func(token string) string {
		return g.request(token, "POST", "/api/agents/support/sessions", "", "Idempotency-Key", "ticket 7").is(t, 201).get("id").Str
	}
	id := open(ada)
	if open(ada) != id || open(g.token("bob")) == id {
		t.Error("a key must open one conversation for each principal")
	}
	messages := "/api/agents/support/sessions/" + id + "/messages"
	post := func(body, key string) answer { return g.request(ada, "POST", messages, body, "Idempotency-Key", key) }

	answers := make([]answer, 8)
	var senders sync.WaitGroup
	for i := range answers {
		senders.Go(func() { answers[i] = post(`{"text":"one","wait":true}`, "first") })
	}
	senders.Wait()
	for _, got := range answers {
		got.is(t, 200, `"reply":"You said: one"`, `"stop_reason":"end_turn"`)
	}
	g.kill()
	g.start()
	post(`{"text":"one"}`, "first").is(t, 202)
	post(`{"text":"two","wait":true}`, "second").is(t, 200, `"You said: two"`)
	post(`{"text":"one","wait":true}`, "first").is(t, 200, `"You said: one"`)
	if calls := len(g.Model.Requests()); calls != 2 || open(ada) != id {
		t.Errorf("the model was called %d times, or the conversation was opened again", calls)
	}

	post(`{"text":" "}`, "").is(t, 422, "no text")
	post(`{"txt":"x"}`, "").is(t, 422, "txt")
	post(`{"text":"x","wait":"yes"}`, "").is(t, 422, "wait")
	post(`text=x`, "").is(t, 400, "not JSON")
	post(`{"text":"x"}`, strings.Repeat("k", 256)).is(t, 400, "Idempotency-Key")
	g.request(ada, "POST", "/api/agents/nobody/sessions", "").is(t, 404, "support")
}

func TestGuests(t *testing.T) {
	t.Parallel()
	g := startOrders(t, "", func(w *modeltest.Reply, r *modeltest.Request) {
		if result, called := r.Result(); called {
			w.Text("result: " + result)
		} else if strings.Contains(r.Prompt(), "build failed") {
			w.Call("refund", `{"id":"A-1"}`)
		} else {
			modeltest.Echo(w, r)
		}
	})
	e, bot, bob := g.editor(g.token("ada", "manager"), "--agent", "support"), g.token("ci", "bot", "manager"), g.token("bob")
	id := e.open(t.TempDir())
	e.say(id, "hello")
	post := func(token, agent, id string) answer {
		return g.request(token, "POST", "/api/agents/"+agent+"/sessions/"+id+"/messages", `{"text":"build failed","wait":true}`, "Idempotency-Key", "run 1")
	}

	never := post(bot, "support", "absent").is(t, 404)
	for _, got := range []answer{post(bob, "support", id), post(bot, "other", id)} {
		if got.is(t, 404).Body != never.Body {
			t.Errorf("%s differs from %s", got.Body, never.Body)
		}
	}
	for range 2 {
		if got := post(bot, "support", id).is(t, 202); got.get("reply").Exists() {
			t.Errorf("a guest got %s", got.Body)
		}
	}
	var seen string
	for !strings.Contains(seen, "result: ") {
		seen += e.next().Get("params.update.content.text").Str
	}
	if !strings.Contains(seen, "ci") || !strings.Contains(seen, "build failed") || strings.Contains(seen, "shipped") {
		t.Errorf("the owner saw %q", seen)
	}
	e.say(id, "thanks")
	g.run(g.token("olga", "operator"), "ops", "show", id).ended(t, 0, "prompt from the guest ci\n  | build failed", " refund\n  | {\"id\":\"A-1\"}", "(failed)")
	calls := g.Model.Requests()
	if len(calls) != 4 || !slices.Equal(calls[1].Tools(), []string{"lookup_order"}) || len(calls[3].Tools()) != 3 {
		t.Errorf("of %d model calls, the guest's had the tools %q", len(calls), calls[1].Tools())
	}
}

func TestWebhookExample(t *testing.T) {
	t.Parallel()
	shell, dir := testenv.Program(t, "sh"), filepath.Join(testenv.Root(), "examples", "webhook")
	testenv.Program(t, "curl")
	testenv.Program(t, "jq")
	file, err := os.ReadFile(filepath.Join(dir, "gateway.hcl"))
	if err != nil {
		t.Fatal(err)
	}
	g := startGateway(t, string(file), nil)
	id := g.request(g.token("ada"), "POST", "/api/agents/assistant/sessions", "").is(t, 201).get("id").Str
	notify := func(subject string) outcome {
		cmd := g.command(g.token(subject), filepath.Join(dir, "notify.sh"), "assistant", id, "build-41")
		cmd.Path, cmd.Stdin = shell, strings.NewReader("The \"nightly\" build failed.\n")
		cmd.Args[0] = shell
		return finish(t, cmd)
	}
	notify("ci").ended(t, 0)
	notify("ci").ended(t, 0)
	notify("stranger").ended(t, 22, "no such conversation")
	shown := g.request(g.token("olga", "operator"), "GET", "/ops/agent-sessions/"+id, "").is(t, 200)
	if prompts := shown.get(`transcript.#(kind=="prompt")#`).Array(); len(prompts) != 1 || !prompts[0].Get("guest").Bool() {
		t.Errorf("the transcript is %s", shown.Body)
	}
}
