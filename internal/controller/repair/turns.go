package repair

import "hash/crc32"

// turns are locks by policy. They are channels because a turn lasts while Kyverno
// answers, and a test's fake clock stands still while a goroutine waits for a mutex.
type turns [workers]chan struct{}

func newTurns() *turns {
	var t turns
	for i := range t {
		t[i] = make(chan struct{}, 1)
	}
	return &t
}

func (t *turns) take(policy string) (done func()) {
	turn := t[crc32.ChecksumIEEE([]byte(policy))%workers]
	turn <- struct{}{}
	return func() { <-turn }
}
