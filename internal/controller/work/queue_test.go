package work_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestQueueRetriesRepeatsAndRunsAgainAfterStopping(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q work.Queue[string]
		for range 2 {
			q.Add("while stopped", 0)
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			var calls []string
			q.Run(ctx, work.Job[string]{
				Workers: 1, Log: slog.New(slog.DiscardHandler), Start: func() { q.Add("first", 0) },
				Handle: func(_ context.Context, key string) (time.Duration, error) {
					switch calls = append(calls, key); len(calls) {
					case 1:
						return 0, errors.New("try again")
					case 2:
						return time.Minute, nil
					}
					return 0, nil
				},
			})
			cancel()
			if want := []string{"first", "first", "first"}; !slices.Equal(calls, want) {
				t.Errorf("got %q, want %q", calls, want)
			}
		}
	})
}
