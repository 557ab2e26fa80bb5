package reserve

import (
	"errors"
	"os"
	"strings"

	"caravan/internal/reserve"
)

// localZone returns the name of this machine's time zone, or "" if it can't tell. Go knows it only as "Local".
func localZone() string {
	name, set := os.LookupEnv("TZ")
	if !set {
		var err error
		if name, err = os.Readlink("/etc/localtime"); err != nil && !errors.Is(err, os.ErrNotExist) {
			return ""
		}
	}
	name = strings.TrimPrefix(name, ":")
	if _, inDatabase, found := strings.Cut(name, "zoneinfo/"); found {
		name = inDatabase
	}
	zone, err := reserve.LoadZone(name)
	if err != nil {
		return ""
	}
	return zone.String()
}
