package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"caravan/internal/admission"
	"caravan/internal/names"
)

// hogOnCPUMB is the limit that stands for a share when PyTorch runs on the CPU.
const hogOnCPUMB = 768

// torch turns a request into one for a task of work.py.
func (k *kit) torch(task string, r request) request {
	device := "cuda"
	if k.torchOnCPU {
		device = "cpu"
	}
	r.command = []string{k.python.Executable, "-B", k.tool("work.py"), device, task}
	r.env = map[string]string{
		"PYTHONPATH": k.python.extraPath(), "HOME": "${NOMAD_TASK_DIR}",
		"NCCL_DEBUG": "INFO", "NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo",
	}
	return r
}

// where completes a check's line with how its PyTorch ran.
func (k *kit) where() string {
	text := ", not isolated"
	if k.isolated() {
		text = ", isolated"
	}
	if k.torchOnCPU {
		text += ", on the CPU"
	}
	return text
}

// torchCard gets ready for PyTorch on a fraction.
func (k *kit) torchCard(ctx context.Context) (card, error) {
	if err := k.needTorch(); err != nil {
		return card{}, err
	}
	return k.shareableIn(ctx, setup{})
}

// torchCards gets ready for PyTorch on whole GPUs, and returns the last so many.
func (k *kit) torchCards(ctx context.Context, count int) ([]card, error) {
	if err := k.needTorch(); err != nil {
		return nil, err
	}
	cards, err := k.usable(count)
	if err != nil {
		return nil, err
	}
	return cards[len(cards)-count:], k.use(ctx, setup{})
}

func (k *kit) checkTorchFraction(ctx context.Context) (string, error) {
	c, err := k.torchCard(ctx)
	if err != nil {
		return "", err
	}
	members, err := k.verifyGPUs(ctx, k.torch("train", onFraction(nil, byUUIDs, c)))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d milli took the loss from %s%s", c.fractionMilli(), members[0].get("loss"), k.where()), nil
}

func (k *kit) checkTorchOrdinals(ctx context.Context) (string, error) {
	cards, err := k.torchCards(ctx, 1)
	if err != nil {
		return "", err
	}
	members, err := k.verifyGPUs(ctx, k.torch("train", onWhole(nil, byOrdinals, cards...)))
	if err != nil {
		return "", err
	}
	return describeOrdinals(cards, members[0].all("ids")) + k.where(), nil
}

func (k *kit) checkTorchNeighbour(ctx context.Context) (string, error) {
	c, err := k.torchCard(ctx)
	if err != nil {
		return "", err
	}
	excess := k.torch("exceed", onFraction(nil, nil, c))
	if k.torchOnCPU {
		if k.node.Attributes[names.NodeAttrIsolation] != "full" {
			return "", skipped("on the CPU, only full isolation stops an excess")
		}
		excess.memoryMB = hogOnCPUMB
	}
	neighbour, err := k.submit(ctx, k.torch("keep-training", onFraction(nil, nil, c)))
	if err != nil {
		return "", err
	}
	if _, err := neighbour.awaitLine(ctx, "loss"); err != nil {
		return "", err
	}
	hog, err := k.exceed(ctx, excess)
	if err != nil {
		return "", err
	}
	fate, err := k.fateOf(hog)
	if err != nil {
		return "", err
	}
	before, err := neighbour.look(ctx)
	if err != nil {
		return "", err
	}
	// The second round from now has begun after the excess.
	rounds := len(before[0].all("loss")) + 2
	if _, err := neighbour.await(ctx, patience, "train on", func(m member) bool { return len(m.all("loss")) >= rounds }); err != nil {
		return "", fmt.Errorf("the neighbour: %w", err)
	}
	return "a task past its share " + fate + ", and its neighbour trained on" + k.where(), nil
}

// fateOf says what stopped a member's excess. A crash doesn't count.
func (k *kit) fateOf(hog member) (string, error) {
	switch {
	case hog.get("memory") == "refused" && k.needHardLimit() == nil:
		return "was refused the memory", nil
	case hog.get("memory") == "refused":
		return "", errors.New("the GPU ran out of memory before the guard had acted")
	case hog.event(admission.GuardKilled) != "":
		return "was killed by the guard", nil
	case k.torchOnCPU && hog.event("OOM") != "":
		return "was killed at its limit of the host's memory", nil
	}
	return "", fmt.Errorf("the task with the excess ended for another cause; %s", hog.lastWords())
}

func (k *kit) checkTorchHardLimit(ctx context.Context) (string, error) {
	if err := k.needHardLimit(); err != nil {
		return "", err
	}
	if k.torchOnCPU {
		return "", skipped("PyTorch takes no GPU memory on the CPU")
	}
	c, err := k.torchCard(ctx)
	if err != nil {
		return "", err
	}
	hog, err := k.exceed(ctx, k.torch("exceed", onFraction(nil, nil, c)))
	if err != nil {
		return "", err
	}
	detail, err := judgeHardLimit(hog)
	return detail + "; the task then trained" + k.where(), err
}

// allReduce runs DDP on two members of the node.
func (k *kit) allReduce(ctx context.Context, backend string, r request) ([]member, error) {
	r.members, r.meta = 2, maps.Clone(r.meta)
	r.meta["gang_framework"] = "pytorch"
	members, err := k.verifyGPUs(ctx, k.torch(backend, r))
	if err != nil {
		return nil, err
	}
	if a, b := members[0], members[1]; a.get("sum") != "3" || b.get("sum") != "3" || a.get("weights") != b.get("weights") {
		return nil, fmt.Errorf("the ranks got the sums %s and %s, not 3, or their weights differ: %s and %s", a.get("sum"), b.get("sum"), a.get("weights"), b.get("weights"))
	}
	return members, nil
}

func (k *kit) checkGloo(ctx context.Context) (string, error) {
	c, err := k.torchCard(ctx)
	if err != nil {
		return "", err
	}
	if !k.python.Gloo {
		return "", skipped("this PyTorch was built without Gloo")
	}
	if _, err := k.allReduce(ctx, "gloo", onFraction(nil, byUUIDs, c)); err != nil {
		return "", err
	}
	if _, err := k.allReduce(ctx, "gloo", onFraction(nil, sharingIPC, c)); err != nil {
		return "", fmt.Errorf("with shared IPC: %w", err)
	}
	return "two fractions of one GPU ran DDP by Gloo, with private and with shared IPC" + k.where(), nil
}

func (k *kit) checkNCCL(ctx context.Context) (string, error) {
	log, err := k.runNCCL(ctx, byUUIDs)
	return "two members ran DDP by " + log.String() + k.where(), err
}

func (k *kit) checkNCCLWithSharedIPC(ctx context.Context) (string, error) {
	log, err := k.runNCCL(ctx, sharingIPC)
	if err == nil && !log.staysOnHost() {
		err = fmt.Errorf("shared IPC should give P2P or SHM alone, but the members ran DDP by %s", log)
	}
	return "two members ran DDP by " + log.String() + k.where(), err
}

func (k *kit) runNCCL(ctx context.Context, meta map[string]string) (ncclLog, error) {
	cards, err := k.torchCards(ctx, 2)
	switch {
	case err != nil:
		return ncclLog{}, err
	case k.torchOnCPU:
		return ncclLog{}, skipped("NCCL doesn't run on the CPU")
	case !k.python.NCCL:
		return ncclLog{}, skipped("this PyTorch was built without NCCL")
	}
	members, err := k.allReduce(ctx, "nccl", request{milli: names.WholeGPU, cards: cards, meta: meta})
	if err != nil {
		return ncclLog{}, err
	}
	return parseNCCLLog(members[0].stdout + members[1].stdout), nil
}

// ncclLog is what NCCL says of itself with NCCL_DEBUG=INFO.
type ncclLog struct {
	version string
	// transports are such as NET/Socket, P2P/CUMEM and SHM/direct.
	transports []string
}

var (
	ncclVersion   = regexp.MustCompile(`NCCL version (\d+\.\d+\.\d+)`)
	ncclTransport = regexp.MustCompile(`NCCL INFO Channel .* via (\w+/\w+)`)
)

func parseNCCLLog(text string) ncclLog {
	log := ncclLog{version: "of an unknown version"}
	if match := ncclVersion.FindStringSubmatch(text); match != nil {
		log.version = match[1]
	}
	for _, match := range ncclTransport.FindAllStringSubmatch(text, -1) {
		log.transports = append(log.transports, match[1])
	}
	slices.Sort(log.transports)
	log.transports = slices.Compact(log.transports)
	return log
}

// staysOnHost reports whether NCCL has named its transports, and none is the network.
func (l ncclLog) staysOnHost() bool {
	return len(l.transports) > 0 && !slices.ContainsFunc(l.transports, func(name string) bool { return strings.HasPrefix(name, "NET/") })
}

func (l ncclLog) String() string {
	if len(l.transports) == 0 {
		return "NCCL " + l.version + ", which logged no transport"
	}
	return "NCCL " + l.version + " over " + strings.Join(l.transports, " and ")
}
