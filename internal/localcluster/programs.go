package localcluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"caravan/internal/names"
)

// Programs holds the absolute paths of what a cluster runs.
type Programs struct {
	Nomad, Gangctl, DevicePlugin, DriverPlugin string
}

// FindNomad returns NOMAD_BIN, or else the nomad on PATH.
func FindNomad() (string, error) {
	if name := os.Getenv("NOMAD_BIN"); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("NOMAD_BIN is not a program: %w", err)
		}
		return filepath.Abs(path)
	}
	path, err := exec.LookPath("nomad")
	if err != nil {
		return "", fmt.Errorf("find Nomad: put nomad on PATH or set NOMAD_BIN: %w", err)
	}
	return filepath.Abs(path)
}

// FindPrograms finds Nomad, and the plugins that belong to the gangctl at the given absolute
// path: beside it, as in a build or an archive, or where an installation puts them. Without
// NOMAD_BIN or a nomad on PATH, one beside gangctl will do.
func FindPrograms(gangctl string) (Programs, error) {
	bin := filepath.Dir(gangctl)
	nomad, err := FindNomad()
	if err != nil {
		if nomad = filepath.Join(bin, "nomad"); os.Getenv("NOMAD_BIN") != "" || !isProgram(nomad) {
			return Programs{}, err
		}
	}
	folders := []string{bin, filepath.Join(bin, "..", "lib", "caravan", "plugins")}
	for _, folder := range folders {
		device, driver := filepath.Join(folder, names.DevicePlugin), filepath.Join(folder, names.DriverPlugin)
		if isProgram(device) && isProgram(driver) {
			return Programs{Nomad: nomad, Gangctl: gangctl, DevicePlugin: device, DriverPlugin: driver}, nil
		}
	}
	return Programs{}, fmt.Errorf("find %s and %s: they are not in %s; `make build` writes them beside gangctl",
		names.DevicePlugin, names.DriverPlugin, strings.Join(folders, " or "))
}

func isProgram(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}
