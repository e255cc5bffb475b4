package conversation

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/gatehouse/gatehouse/engine/event"
	"github.com/gatehouse/gatehouse/engine/model"
	"github.com/gatehouse/gatehouse/engine/sleep"
)

// storePatience is how long a turn waits for a failing store before readers are told.
const storePatience = 5 * time.Second

// errTurnOver means that the turn is no longer this gateway's to write to.
var errTurnOver = errors.New("the turn has been ended elsewhere")

// show makes a delta visible to readers at once, and sees to it that it is stored soon.
func (t *turn) show(delta model.Delta) {
	if !t.started() {
		return
	}
	c := t.conversation
	// Offsets count bytes, so the text must be as long here as it will be on disk.
	delta.Text = strings.ToValidUTF8(delta.Text, "\uFFFD")
	c.mu.Lock()
	defer c.mu.Unlock()
	t.tail.append(delta)
	if t.tail.flush == nil {
		t.tail.flush = time.AfterFunc(c.service.flushes.join(), func() {
			// If this fails the text stays in the tail, and the turn's next write takes it.
			c.service.spawn(func() { _ = c.update(t.flushTail) })
		})
	}
	c.wake()
}

// flushTail opens each of the turn's writes: it checks the turn's right to write, and adds its text.
func (t *turn) flushTail(ch *change) error {
	c := t.conversation
	if ch.turn == nil || ch.turn.seq != t.seq || c.service.config.Store.Lease() != t.lease {
		return errTurnOver
	}
	ch.under = t.lease
	c.mu.Lock()
	texts := t.tail.seal(t.seq)
	c.mu.Unlock()
	for _, text := range texts {
		ch.add(&event.Event{Text: &text})
	}
	return nil
}

// record stores events of the turn, and returns their positions in them.
func (t *turn) record(events ...*event.Event) error {
	return t.write(t.ctx, false, func(ch *change) {
		for _, e := range events {
			stored := *e // an attempt that failed must not share the event with the log
			e.Seq = ch.add(&stored)
		}
	})
}

// write appends to the turn exactly once, for which decide must add an event. It tries a failing
// store again until ctx ends or, unless this is the turn's last write, until its patience does.
func (t *turn) write(ctx context.Context, last bool, decide func(*change)) error {
	if !t.started() {
		return errTurnOver
	}
	c, written := t.conversation, -1
	attempt := func(ch *change) error {
		if err := t.flushTail(ch); err != nil {
			return err
		}
		// An attempt that reported an error may have been stored all the same.
		if written < 0 || ch.turn.written == written {
			written = ch.turn.written
			t.addModelCall(ch)
			decide(ch)
		}
		if !last {
			t.history = ch.history.snapshot()
		}
		return nil
	}
	began := time.Now()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := c.update(attempt)
		if err == nil {
			t.step, t.charge, t.offeredAt = nil, nil, nil
			return nil
		}
		if errors.Is(err, errTurnOver) || errors.Is(err, ErrNotFound) || errors.Is(err, ErrRewound) {
			return err
		}
		if time.Since(began) > storePatience {
			c.reportFault(err)
			if !last {
				return err
			}
		}
		if !sleep.For(ctx, pause) {
			return err
		}
	}
}

// addModelCall adds the last model call's step and charge, unless a write that gave up has stored them.
func (t *turn) addModelCall(ch *change) {
	if t.offeredAt == nil {
		t.offeredAt = new(ch.turn.written)
	}
	if *t.offeredAt != ch.turn.written {
		return
	}
	ch.charge = t.charge
	if t.step != nil {
		ch.add(&event.Event{Step: t.step})
	}
}

func (c *Conversation) reportFault(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fault == nil {
		c.service.config.Log.Error("cannot store a turn", "conversation", c.id, "error", err)
		c.fault = err
		c.wake()
	}
}
