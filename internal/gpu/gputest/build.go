package gputest

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
)

//go:embed standin/state.c standin/nvml.c standin/limits.c
var nvmlFiles embed.FS

// DefaultDriver is the version of NVIDIA's driver that the stand-in imitates unless told otherwise.
const DefaultDriver = 570

// Option changes how the stand-in is compiled.
type Option func(*buildSettings)

type buildSettings struct {
	driver  int
	missing []string
}

// Driver makes the stand-in that of a version of NVIDIA's driver, from 470 on. It lacks the functions,
// fields and versions of structs that came later.
func Driver(major int) Option { return func(b *buildSettings) { b.driver = major } }

// Without leaves functions out of the library, such as "nvmlDeviceGetComputeMode".
func Without(functions ...string) Option {
	return func(b *buildSettings) { b.missing = append(b.missing, functions...) }
}

// headerDir returns the folder of NVIDIA's nvml.h, which comes with the module go-nvml.
var headerDir = sync.OnceValues(func() (string, error) {
	var stderr bytes.Buffer
	list := exec.Command("go", "list", "-find", "-f", "{{.Dir}}", "github.com/NVIDIA/go-nvml/pkg/nvml")
	list.Stderr = &stderr
	out, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("find nvml.h, which needs Go and a working folder inside the module: %w\n%s", err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
})

func (s *StandIn) compileNVML(options []Option) error {
	settings := buildSettings{driver: DefaultDriver}
	for _, option := range options {
		option(&settings)
	}
	include, err := headerDir()
	if err != nil {
		return err
	}
	flags := []string{"-isystem", include, "-DDRIVER_MAJOR=" + strconv.Itoa(settings.driver)}
	for _, function := range settings.missing {
		flags = append(flags, "-D"+function+"=missing_"+function)
	}
	var source []byte
	for _, name := range []string{"standin/state.c", "standin/nvml.c", "standin/limits.c"} {
		text, err := nvmlFiles.ReadFile(name)
		if err != nil {
			return err
		}
		source = fmt.Appendf(source, "#line 1 %q\n%s", name, text)
	}
	return s.compile(source, s.Library(), flags...)
}

func (s *StandIn) compile(source []byte, library string, flags ...string) error {
	if err := os.WriteFile(library+".c", source, 0o644); err != nil {
		return err
	}
	flags = append(flags, "-shared", "-fPIC", "-pthread", "-DSTATE_DIR="+strconv.Quote(s.Dir), "-o", library, library+".c")
	if out, err := exec.Command(cmp.Or(os.Getenv("CC"), "cc"), flags...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}
