package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// editors connects n editors to the gateway, each with a conversation that has had one turn.
func (t *trial) editors(n int, by way) ([]*conversation, error) {
	conversations := make([]*conversation, n)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range conversations {
		group.Go(func() error {
			e, err := by.connect(t.server)
			if err == nil {
				conversations[i], err = e.warm()
			}
			return err
		})
	}
	return conversations, group.Wait()
}

func (by way) idleEditors(t *trial) error {
	if _, err := t.editors(1, by); err != nil {
		return err
	}
	before, err := t.atRest()
	if err != nil {
		return err
	}
	n := t.size(10_000)
	if _, err := t.editors(n, by); err != nil {
		return err
	}
	after, err := t.atRest()
	if err == nil {
		t.record(figure{Name: fmt.Sprintf("Memory for each of %d idle %s", n, by.clients), Unit: "KB", Limit: 50}, (float64(after.memory)-float64(before.memory))/1e3/float64(n))
	}
	return err
}

func (by way) manyStreams(t *trial) error {
	conversations, err := t.editors(t.size(500), by)
	if err != nil {
		return err
	}
	deltas := min(t.size(500), 500)
	delays := make([]time.Duration, len(conversations)*deltas)
	for i, c := range conversations {
		free := delays[i*deltas:][:deltas]
		c.editor.mu.Lock()
		c.onText = func(text string) {
			now := time.Since(epoch)
			for stamp := range strings.SplitSeq(text, word) {
				if sent, err := strconv.ParseInt(stamp, 10, 64); err == nil && len(free) > 0 {
					free[0], free = now-time.Duration(sent), free[1:]
				}
			}
		}
		c.editor.mu.Unlock()
	}
	var took time.Duration
	cpu, err := t.cpu(func() error {
		defer func(began time.Time) { took = time.Since(began) }(time.Now())
		return together(conversations, func(c *conversation) error { return c.ask(cue("timed", deltas), word, deltas) })
	})
	if err != nil {
		return err
	}
	// The model and the editors share the gateway's cores, so its own cost shows how much of the delay is its doing.
	t.record(figure{Name: fmt.Sprintf("The gateway's CPU per delta streaming to %d %s", len(conversations), by.clients), Unit: "µs"}, ms(cpu)*1000/float64(len(delays)))
	// A model that falls behind sends fewer, and the delays would not show that.
	t.record(figure{Name: fmt.Sprintf("Deltas a second to each of %d %s", len(conversations), by.clients), MoreIsBetter: true}, float64(deltas)/took.Seconds())
	name := fmt.Sprintf("Delay of a delta streaming to %d %s, ", len(conversations), by.clients)
	t.record(figure{Name: name + "median", Unit: "ms"}, medianMS(delays))
	t.record(figure{Name: name + "99th percentile", Unit: "ms", Limit: 25}, ms(percentile(delays, 99)))
	return nil
}

func manyStored(t *trial) error {
	const few = 100
	many := max(t.size(100_000), 2*few)
	if err := t.fill(few); err != nil {
		return err
	}
	small, err := t.everydayTimes()
	if err != nil {
		return err
	}
	if err := t.fill(many - few); err != nil {
		return err
	}
	large, err := t.everydayTimes()
	if err != nil {
		return err
	}
	for i, name := range []string{"Start-up", "Listing", "A turn"} {
		t.record(figure{Name: fmt.Sprintf("%s with %d conversations stored", name, many), Unit: "ms"}, large[i])
		t.record(figure{Name: fmt.Sprintf("%s, against that with %d", name, few), Unit: "x", Limit: 1.5}, large[i]/small[i])
	}
	return nil
}

// fill stores conversations as editors do, each with one turn.
func (t *trial) fill(n int) error {
	const workers = 64
	var group errgroup.Group
	for worker := range min(workers, n) {
		group.Go(func() error {
			e, err := t.server.connect()
			if err != nil {
				return err
			}
			defer e.close()
			for i := worker; i < n && err == nil; i += workers {
				var c *conversation
				if c, err = e.warm(); err == nil {
					_, err = e.call("session/close", `{"sessionId":`+quote(c.id)+`}`)
				}
			}
			return err
		})
	}
	return group.Wait()
}

// everydayTimes returns the median milliseconds for starting the gateway, for listing, and for a turn.
func (t *trial) everydayTimes() (medians [3]float64, err error) {
	starts := make([]time.Duration, 7)
	for i := range starts {
		t.server.stop()
		began := time.Now()
		if err := t.server.start(); err != nil {
			return medians, err
		}
		starts[i] = time.Since(began)
	}
	conversations, err := t.editors(10, byWebSocket)
	if err != nil {
		return medians, err
	}
	lists, err := timings(100, func(int) error {
		result, err := conversations[0].editor.call("session/list", "{}")
		if err == nil && !result.Get("sessions.0").Exists() {
			return errors.New("the list is empty")
		}
		return err
	})
	if err != nil {
		return medians, err
	}
	turn, _, err := t.turns(conversations, func(c *conversation) error { return c.short("") })
	return [3]float64{medianMS(starts), medianMS(lists), turn}, err
}
