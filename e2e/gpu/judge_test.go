package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The lines follow the formats in NCCL's src/transport, of 2.18 and of later versions.
func TestNCCLLog(t *testing.T) {
	const prefix = "host:7:9 [0] NCCL INFO "
	for _, test := range []struct {
		log, want string
		onHost    bool
	}{
		{"NCCL version 2.18.1+cuda12.1\n" + prefix + "Channel 00/0 : 1[5e000] -> 0[3b000] [receive] via NET/Socket/0\n" +
			prefix + "Channel 01/0 : 0[3b000] -> 1[5e000] [send] via NET/Socket/0\n", "NCCL 2.18.1 over NET/Socket", false},
		{prefix + "NCCL version 2.27.3+cuda12.9\n" + prefix + "Channel 00/24 : 0 1\n" + prefix + "Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read\n" +
			prefix + "Channel 01 : 0[0] -> 1[1] via SHM/direct/direct\n", "NCCL 2.27.3 over P2P/CUMEM and SHM/direct", true},
		{prefix + "Using network Socket\n", "NCCL of an unknown version, which logged no transport", false},
	} {
		log := parseNCCLLog(test.log)
		assert.Equal(t, test.want, log.String())
		assert.Equal(t, test.onHost, log.staysOnHost(), test.want)
	}
}

func TestJudgeHardLimit(t *testing.T) {
	_, err := judgeHardLimit(member{stdout: "share 4096\ntotal 4094\nmemory refused\n"})
	require.NoError(t, err)
	for stdout, says := range map[string]string{
		"share 4096\ntotal 4096\nmemory held\n":     "not refused",
		"share 4096\ntotal 4096\n":                  "not refused",
		"share 4096\ntotal 81920\nmemory refused\n": "gives 81920 MiB as the total",
		"memory refused\n":                          "the share is 0 MiB",
	} {
		_, err := judgeHardLimit(member{stdout: stdout})
		assert.ErrorContains(t, err, says)
	}
}

func TestCards(t *testing.T) {
	cards, err := parseCards("0, GPU-a, NVIDIA T400, 535.1, 2048, 3, Exclusive_Process\n1, GPU-b, NVIDIA GB10, 580.1, [N/A], [N/A], Default\n")
	require.NoError(t, err)
	assert.Equal(t, []card{
		{index: 0, uuid: "GPU-a", model: "NVIDIA T400", driver: "535.1", memoryMiB: 2048, usedMiB: 3},
		{index: 1, uuid: "GPU-b", model: "NVIDIA GB10", driver: "580.1", memoryMiB: hostMiB(), shareable: true},
	}, cards)
	assert.Equal(t, mostMilli, cards[0].fractionMilli())
	assert.Equal(t, 50, card{memoryMiB: 81920}.fractionMilli())
}

func TestWhatAPythonNeeds(t *testing.T) {
	p := python{Prefixes: []string{"/home/a/venv", "/usr", "/"}, Path: []string{"/usr/lib/python3", "/home/a/venv/lib", "/home/a/venv-2", "/home/a/.local/lib"}}
	assert.Equal(t, "/home/a/venv-2:/home/a/.local/lib", p.extraPath())
	assert.Equal(t, []string{"/home/a/.local/lib", "/home/a/venv", "/home/a/venv-2"}, outermost(append(append(p.Prefixes, p.Path...), "", "lib")))
}

func TestJudgeUse(t *testing.T) {
	busy := usePercent([]byte(`{"members": [{"gpus": [{"milli": 50, "use_percent": 97.5}]}]}`))
	unknown := usePercent([]byte(`{"members": [{"gpus": [{"milli": 50}]}]}`))
	for resting, want := range map[*float64]bool{new(0.0): true, unknown: false, busy: false} {
		seen, apart := judgeUse(busy, resting)
		assert.Equal(t, want, apart, seen)
	}
}
