package localcluster

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// Blocks lie below the kernel's ephemeral ports, so that no outgoing connection takes one of
// them while an agent is down.
const (
	firstBlockPort = 10240
	blockSize      = 200
	blockCount     = 110
)

// portBlock is a run of loopback ports for one process. Listening on its first port keeps
// every other cluster on the machine out of it.
type portBlock struct {
	net.Listener
	first int
}

// Refuser is the block's first address, which closes every connection.
func (b portBlock) Refuser() string { return loopback(b.first) }

// Proxy is the port of a controller's proxy. A controller has no use for the RPC port.
func (b portBlock) Proxy() int { return b.RPC() }

func (b portBlock) HTTP() int       { return b.first + 1 }
func (b portBlock) RPC() int        { return b.first + 2 }
func (b portBlock) Serf() int       { return b.first + 3 }
func (b portBlock) MinDynamic() int { return b.first + 4 }
func (b portBlock) MaxDynamic() int { return b.first + blockSize - 1 }

func (b portBlock) refuse() {
	for {
		conn, err := b.Accept()
		if err != nil {
			return
		}
		conn.Close()
	}
}

func (b portBlock) isFree() bool {
	for port := b.HTTP(); port <= b.MaxDynamic(); port++ {
		listener, err := net.Listen("tcp", loopback(port))
		if err != nil {
			return false
		}
		listener.Close()
	}
	return true
}

func (c *Cluster) claimPorts() (portBlock, error) {
	for _, i := range rand.Perm(blockCount) {
		first := firstBlockPort + i*blockSize
		listener, err := net.Listen("tcp", loopback(first))
		if err != nil {
			continue
		}
		block := portBlock{Listener: listener, first: first}
		if !block.isFree() {
			block.Close()
			continue
		}
		go block.refuse()
		c.held = append(c.held, block)
		return block, nil
	}
	return portBlock{}, fmt.Errorf("no run of %d free loopback ports is left between %d and %d",
		blockSize, firstBlockPort, firstBlockPort+blockCount*blockSize)
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
