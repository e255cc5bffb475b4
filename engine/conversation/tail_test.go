package conversation

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTurnsFlushInGroupsWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var schedule flushSchedule
		for _, gap := range []time.Duration{0, time.Millisecond, 30 * time.Millisecond, 2 * time.Second} {
			const turns = 10 * flushGroup
			groups := map[time.Time]int{}
			for range turns {
				time.Sleep(gap)
				delay := schedule.join()
				if delay < soonestFlush || delay > 900*time.Millisecond {
					t.Fatalf("text waits %s to be stored", delay)
				}
				due := time.Now().Add(delay)
				if groups[due]++; groups[due] > flushGroup {
					t.Fatalf("%d turns write at once", groups[due])
				}
			}
			if gap <= time.Millisecond && len(groups) > turns/flushGroup+1 {
				t.Errorf("%d turns, %s apart, need %d commits", turns, gap, len(groups))
			}
		}
	})
}
