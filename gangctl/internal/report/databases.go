package report

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/nomad"
)

// Every controller, also one that doesn't lead, says in a Nomad variable which database it keeps the history in. It
// repeats that after AnnounceInterval, and is forgotten after announcementLifetime.
const (
	AnnounceInterval     = 5 * time.Minute
	announcementLifetime = 3 * AnnounceInterval
	databasesVersion     = 1
)

// ControllerDatabase is the database of one controller.
type ControllerDatabase struct {
	// Controller tells it from the others, and stays the same when it is started again.
	Controller string `json:"controller"`
	Host       string `json:"host"`
	// Address is that of its API.
	Address string `json:"address,omitempty"`
	// HasLed says that it has been the leader with this database.
	HasLed bool `json:"has_led,omitempty"`
	// Database is as in HistoryHealth. ID is the same for all who share the database, and is empty for NoDatabase.
	Database string    `json:"database"`
	ID       string    `json:"id,omitempty"`
	Seen     time.Time `json:"seen"`
}

// Name tells an operator which controller it is.
func (c ControllerDatabase) Name() string {
	if c.Address == "" {
		return c.Host
	}
	return c.Host + " at " + c.Address
}

type storedDatabases struct {
	Version     int                  `json:"version"`
	Controllers []ControllerDatabase `json:"controllers"`
}

func databasesVariable(namespace string) nomad.Variable {
	return nomad.Variable{Namespace: namespace, Path: "caravan/databases", Item: "databases"}
}

// ControllerDatabases returns the databases of the controllers that have run lately, and the variable's index.
func ControllerDatabases(ctx context.Context, client *nomad.Client, namespace string, now time.Time) ([]ControllerDatabase, uint64, error) {
	text, index, err := client.ReadVariable(ctx, databasesVariable(namespace))
	if err != nil {
		return nil, 0, err
	}
	var stored storedDatabases
	_ = json.Unmarshal([]byte(text), &stored) // The controllers write a missing or damaged list anew.
	if stored.Version > databasesVersion {
		return nil, 0, fmt.Errorf("the list of the controllers' databases has version %d, and this release knows only %d", stored.Version, databasesVersion)
	}
	return slices.DeleteFunc(stored.Controllers, func(c ControllerDatabase) bool { return now.Sub(c.Seen) > announcementLifetime }), index, nil
}

// ShareOneDatabase reports whether all controllers have the same database, or all have none.
func ShareOneDatabase(controllers []ControllerDatabase) bool {
	return !slices.ContainsFunc(controllers, func(c ControllerDatabase) bool { return c.ID != controllers[0].ID })
}

// LeadersShareOneDatabase is ShareOneDatabase for those that have led. Only they have taken jobs into a database.
func LeadersShareOneDatabase(controllers []ControllerDatabase) bool {
	return ShareOneDatabase(slices.DeleteFunc(slices.Clone(controllers), func(c ControllerDatabase) bool { return !c.HasLed }))
}

// AnnounceDatabase adds or replaces a controller's entry. It fails if another controller writes at the same moment.
func AnnounceDatabase(ctx context.Context, client *nomad.Client, namespace string, own ControllerDatabase) error {
	// A controller in a restart loop may be a new one each time, and a variable is small.
	const most = 100
	others, index, err := ControllerDatabases(ctx, client, namespace, own.Seen)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(others, func(c ControllerDatabase) bool { return c.Controller == own.Controller }); i >= 0 {
		own.HasLed = own.HasLed || others[i].HasLed && others[i].ID == own.ID
		others = slices.Delete(others, i, i+1)
	}
	text, err := json.Marshal(storedDatabases{databasesVersion, append(others[max(len(others)-most, 0):], own)})
	if err != nil {
		return err
	}
	_, err = client.WriteVariable(ctx, databasesVariable(namespace), string(text), index)
	return err
}
