//go:build !race

package server

const defaultSeeds = coveringSeeds
