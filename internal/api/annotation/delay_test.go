package annotation

import (
	"testing"
	"time"
)

func TestDelay(t *testing.T) {
	const server = time.Hour
	if d := DelayOf(nil); d.Or(server) != server || d.Invalid {
		t.Errorf("without the annotation: %+v", d)
	}
	for value, want := range map[string]time.Duration{"10m": 10 * time.Minute, " 1h30m\n": 90 * time.Minute, "0": 0, "0s": 0} {
		if d := DelayOf(map[string]string{DelayKey: value}); d.Or(server) != want || d.Invalid {
			t.Errorf("%q: got %+v, want %s", value, d, want)
		}
	}
	for _, value := range []string{"", "10", "1d", "-5m", "ten minutes"} {
		if !DelayOf(map[string]string{DelayKey: value}).Invalid {
			t.Errorf("%q is taken as valid", value)
		}
	}
}
