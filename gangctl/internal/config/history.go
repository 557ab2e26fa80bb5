package config

import (
	"maps"
	"math"
	"net/url"
	"slices"
	"time"
)

// History has the settings of the history. docs/history.md describes them.
type History struct {
	// Database changes only with a restart.
	Database HistoryDatabase
	// Retention is how long a run is kept after its end, or 0 for ever.
	Retention time.Duration
	// Prices has the price of one GPU for one hour by its model, and under "*" that of all other models.
	Prices map[string]float64
}

// HistoryDatabase says where the history is kept.
type HistoryDatabase struct {
	Disabled bool
	// DataDir is the folder for SQLite, or "" where the controller is to choose.
	DataDir string
	// URL, if set, is that of PostgreSQL. It may hold a password.
	URL          string
	PasswordFile string
}

func defaultHistory() History { return History{} }

// readHistory reads data_dir and the history block.
func (c *Config) readHistory(s *section) {
	if get(s, "data_dir", &c.History.Database.DataDir) && c.History.Database.DataDir == "" {
		s.report("data_dir", "data_dir must name a folder")
	}
	s.singleBlock("history", c.History.read)
}

func (h *History) read(s *section) {
	enabled := true
	get(s, "enabled", &enabled)
	h.Database.Disabled = !enabled
	if get(s, "url", &h.Database.URL) {
		// The URL may hold a password, so the error doesn't repeat it.
		if u, err := url.Parse(h.Database.URL); err != nil || u.Opaque != "" || u.Scheme != "postgres" && u.Scheme != "postgresql" {
			s.report("url", "url must be a URL such as \"postgres://caravan@db.example.com/caravan\"; leave it out for SQLite")
		}
	}
	if get(s, "password_file", &h.Database.PasswordFile) && h.Database.URL == "" {
		s.report("password_file", "password_file needs a url")
	}
	// Somebody who means six months by "6m" must not lose the history.
	if s.duration("retention", 0, &h.Retention); h.Retention > 0 && h.Retention < 24*time.Hour {
		s.report("retention", "retention: %s is less than a day; write days, as in \"400d\", or \"0\" to keep everything", h.Retention)
	}
	get(s, "prices", &h.Prices)
	for _, model := range slices.Sorted(maps.Keys(h.Prices)) {
		if price := h.Prices[model]; price < 0 || price > math.MaxUint32 {
			s.report("prices", "prices: the price %g of %q must be from 0 to %d", price, model, uint32(math.MaxUint32))
		}
	}
}
