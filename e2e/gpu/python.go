package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"caravan/internal/localcluster"
	"caravan/internal/names"
)

const pythonKey = "CARAVAN_TEST_PYTHON"

//go:embed programs/describe.py
var describeScript string

// python is the output of describe.py. Version is PyTorch's, and empty if none was found.
type python struct {
	Version     string   `json:"version"`
	CUDA        string   `json:"cuda"`
	CUDAProblem string   `json:"cuda_problem"`
	Gloo        bool     `json:"gloo"`
	NCCL        bool     `json:"nccl"`
	Executable  string   `json:"executable"`
	Prefixes    []string `json:"prefixes"`
	Path        []string `json:"path"`
}

func (p python) describe() string {
	switch {
	case p.Version == "":
		return "none found; " + pythonKey + " can name a Python that has it"
	case p.CUDAProblem != "":
		return p.Version + "; " + p.CUDAProblem
	}
	return p.Version + " for CUDA " + p.CUDA
}

// extraPath returns the folders of modules that a task's Python would not find by itself, such as
// those of `pip install --user`.
func (p python) extraPath() string {
	return strings.Join(slices.DeleteFunc(slices.Clone(p.Path), func(path string) bool { return withinAny(path, p.Prefixes) }), ":")
}

// findPython prefers a Python whose PyTorch works on the GPU. Only a named one that lacks PyTorch is an error.
func (k *kit) findPython(ctx context.Context) (python, error) {
	if named := os.Getenv(pythonKey); named != "" {
		p, err := k.describePython(ctx, named)
		if err != nil {
			return p, fmt.Errorf("%s=%s has no working PyTorch: %w", pythonKey, named, err)
		}
		return p, nil
	}
	var best python
	for _, candidate := range pythonCandidates() {
		p, err := k.describePython(ctx, candidate)
		if err == nil && (p.CUDAProblem == "" || k.torchOnCPU) {
			return p, nil
		}
		if err == nil && best.Version == "" {
			best = p
		}
	}
	return best, nil
}

func pythonCandidates() []string {
	var found []string
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/opt/conda/bin") {
		if path, err := exec.LookPath(filepath.Join(dir, "python3")); err == nil && filepath.IsAbs(path) && !slices.Contains(found, path) {
			found = append(found, path)
		}
	}
	return found
}

func (k *kit) describePython(ctx context.Context, program string) (p python, err error) {
	if program, err = exec.LookPath(program); err != nil {
		return p, err
	}
	if program, err = filepath.Abs(program); err != nil {
		return p, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ours := k.cards[slices.IndexFunc(k.cards, func(c card) bool { return c.leftOut == "" })]
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, "-B", "-c", describeScript)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = "/", append(os.Environ(), names.EnvCUDADevices+"="+ours.uuid), &stderr, time.Second
	asSudoer(cmd)
	output, err := cmd.Output()
	if err != nil {
		return p, errors.Join(err, errors.New(lastLines(stderr.String(), 1)))
	}
	err = json.Unmarshal([]byte(lastLines(string(output), 1)), &p)
	return p, err
}

// asSudoer runs a command as the user who ran sudo, if one did, so that it finds that user's packages.
func asSudoer(cmd *exec.Cmd) {
	uid, gid, ok := localcluster.Sudoer()
	if !ok {
		return
	}
	credential := &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	if account, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		cmd.Env = append(cmd.Env, "HOME="+account.HomeDir)
		groups, _ := account.GroupIds() // Without them it has only its own.
		for _, group := range groups {
			if id, err := strconv.ParseUint(group, 10, 32); err == nil {
				credential.Groups = append(credential.Groups, uint32(id))
			}
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: credential}
}

// needTorch returns why PyTorch's checks must be skipped.
func (k *kit) needTorch() error {
	switch p := k.python; {
	case p.Version == "":
		return skipped("no PyTorch was found")
	case p.CUDAProblem != "" && !k.torchOnCPU:
		return skipped("this PyTorch can't use the GPU")
	case unix.Access(p.Executable, unix.X_OK) != nil:
		// This process has root's access to files, which Access leaves out as tasks do.
		return skipped("tasks can't reach this Python without root; open the folders above it, as with chmod o+x /root")
	}
	return nil
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
