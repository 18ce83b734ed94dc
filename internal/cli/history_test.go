package cli

import (
	"testing"
	"time"
)

func TestSince(t *testing.T) {
	now := time.Date(2026, 12, 29, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"7d": "2026-12-22T12:00:00Z", "1d12h": "2026-12-28T00:00:00Z", "90m": "2026-12-29T10:30:00Z",
		"2026-12-01": "2026-12-01T00:00:00Z", "2026-12-01T09:00:00+01:00": "2026-12-01T08:00:00Z",
	} {
		if got, err := parseSince(text, now); err != nil || got.UTC().Format(time.RFC3339) != want {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}
