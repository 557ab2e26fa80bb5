package gate

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// Alloc is an allocation at the gate.
type Alloc struct {
	ID string
	// Token is from the admission of its gate task.
	Token string
	// SharedDir is the host's path of its shared folder.
	SharedDir string
	// Prepare, if set, is called with the allocation's entry in the roster just before the gate
	// opens. An error keeps the gate closed.
	Prepare func(Member) error
}

// Peers is the content of PeersFile.
type Peers struct {
	Version int `json:"version"`
	// Self is the index in Members of the member that has the file.
	Self    int    `json:"self"`
	Members []Peer `json:"members"`
}

// Peer is a member as the others see it.
type Peer struct {
	Rank    int    `json:"rank"`
	Group   string `json:"group"`
	Ranked  bool   `json:"ranked"`
	Address string `json:"address"`
	Ports   []int  `json:"ports"`
	// GPUs is the most shares that one of its tasks has.
	GPUs int `json:"gpus"`
}

// Pass opens the gate for an allocation that an encoded roster names. Without a roster, or
// with that of another attempt, the allocation must keep waiting. It is an error for the
// roster of its own attempt to leave it out: Nomad made it alone, and it will never pass.
func Pass(roster []byte, a Alloc) (passed bool, err error) {
	if len(bytes.TrimSpace(roster)) == 0 {
		return false, nil
	}
	r, err := Decode(string(roster))
	if err != nil || r.Token != a.Token {
		return false, err
	}
	rank := slices.IndexFunc(r.Members, func(m Member) bool { return m.Alloc == ShortID(a.ID) })
	if rank < 0 {
		return false, errors.New("this allocation is no member of the gang, which started without it")
	}
	if a.Prepare != nil {
		if err := a.Prepare(r.Members[rank]); err != nil {
			return false, err
		}
	}
	files := r.files(rank)
	for _, task := range r.Groups[r.Members[rank].Group].Tasks {
		files[EnvFile(task.Name)] = formatEnv(r.Env(rank, task))
	}
	err = open(a.SharedDir, files)
	return err == nil, err
}

// OpenSolo writes the files of a gang of one, which has no gate, from its task's environment.
func OpenSolo(sharedDir string, env map[string]string) error {
	if IsOpen(sharedDir) {
		return nil
	}
	self := Member{Address: env[EnvAddress]}
	for i := range basePorts {
		port, err := strconv.Atoi(hostPort(env, i))
		if err != nil {
			return fmt.Errorf("open the gate: the task lacks the port %q", PortLabel(i))
		}
		self.Ports = append(self.Ports, port)
	}
	r := Roster{
		Secret:  rand.Text(),
		Groups:  []Group{{Name: env["NOMAD_GROUP_NAME"], Ranked: true}},
		Members: []Member{self},
	}
	return open(sharedDir, r.files(0))
}

func (r *Roster) files(rank int) map[string][]byte {
	peers := Peers{Version: 1, Self: rank}
	for i, m := range r.Members {
		group := r.Groups[m.Group]
		peer := Peer{Rank: i, Group: group.Name, Ranked: group.Ranked, Address: m.Address, Ports: m.Ports}
		for _, task := range group.Tasks {
			peer.GPUs = max(peer.GPUs, task.GPUs)
		}
		peers.Members = append(peers.Members, peer)
	}
	encoded, _ := json.Marshal(peers) // Strings, numbers and lists of them always encode.
	return map[string][]byte{HostFile: r.hostFile(), PeersFile: encoded, SecretFile: []byte(r.Secret)}
}
