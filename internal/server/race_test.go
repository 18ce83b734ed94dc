//go:build race

package server

// defaultSeeds is lower under the race detector, which makes a history many times slower.
const defaultSeeds = 4
