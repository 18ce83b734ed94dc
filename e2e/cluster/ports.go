package cluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// Below the range that kernels give to outgoing connections, so that none of
// those takes a port while its server restarts.
const firstPort, portCount = 20000, 12000

// reservePorts returns TCP ports that no other cluster takes before Stop. The
// lock on each is the UDP port of the same number: it holds across processes
// and cannot outlive its owner.
func (c *Cluster) reservePorts(n int) ([]string, error) {
	var ports []string
	for tries := 0; len(ports) < n; tries++ {
		port := strconv.Itoa(firstPort + rand.IntN(portCount))
		lock, err := lockPort(port)
		if err == nil {
			c.onStop(func() { _ = lock.Close() })
			ports = append(ports, port)
		} else if tries > 100 {
			return nil, fmt.Errorf("no free port on loopback: %w", err)
		}
	}
	return ports, nil
}

func lockPort(port string) (net.PacketConn, error) {
	lock, err := net.ListenPacket("udp", address(port))
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address(port))
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	return lock, listener.Close()
}

func address(port string) string { return net.JoinHostPort(loopback, port) }
