package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// defaultDataDir chooses the data folder of a controller whose operator has named none.
func defaultDataDir(getenv func(string) string, isRoot bool, cluster string) (string, error) {
	// A Nomad task comes first, since it may have inherited the variable of Nomad's own unit.
	if alloc := getenv("NOMAD_ALLOC_DIR"); alloc != "" {
		return filepath.Join(alloc, "data", "caravan"), nil
	}
	if unit, _, _ := strings.Cut(getenv("STATE_DIRECTORY"), ":"); unit != "" {
		return unit, nil
	}
	// The controllers of several clusters could share the rest, so each cluster has a folder in them.
	switch state, home := getenv("XDG_STATE_HOME"), getenv("HOME"); {
	case filepath.IsAbs(state):
		return filepath.Join(state, "caravan", cluster), nil
	case isRoot:
		return filepath.Join("/var/lib/caravan", cluster), nil
	case filepath.IsAbs(home):
		return filepath.Join(home, ".local", "state", "caravan", cluster), nil
	}
	return "", errors.New("this user has no home folder")
}

// clusterName is a file name that tells apart the clusters that one machine can reach.
func clusterName(address, stateNamespace string) string {
	if u, err := url.Parse(address); err == nil {
		address = cmp.Or(u.Host, u.Path) // A socket has a path.
	}
	return url.PathEscape(strings.ReplaceAll(address, ":", "_") + "_" + stateNamespace)
}

// writableDefaultDataDir makes the default data folder, and fails if this process may not write there.
func writableDefaultDataDir(nomadAddress, stateNamespace string) (string, error) {
	dir, err := defaultDataDir(os.Getenv, os.Geteuid() == 0, clusterName(nomadAddress, stateNamespace))
	if err != nil {
		return "", err
	}
	var probe *os.File
	if err = os.MkdirAll(dir, 0o700); err == nil {
		probe, err = os.CreateTemp(dir, "probe")
	}
	if err == nil {
		err = errors.Join(probe.Close(), os.Remove(probe.Name()))
	}
	// A full disk may have room again later, so the history stays on and keeps trying.
	if err != nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
		return "", fmt.Errorf("%s can't be written: %w", dir, err)
	}
	return dir, nil
}
