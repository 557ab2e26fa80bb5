package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

const unixUsersCheck = "unix_users"

// checkUnixUsers says where a job could run as somebody else than its owner, or can't run as its owner.
func (e *checker) checkUnixUsers(ctx context.Context, nodes []node, controller report.Health) {
	settings := controller.UnixUsers
	if settings == nil {
		// A controller that doesn't answer has no version, and may have the block.
		if controller.Version != "" {
			e.checkNoProofIsWanted(nodes)
		}
		return
	}
	if e.aclsOff {
		e.add(levelError, unixUsersCheck, "Nomad has no ACLs, so anybody can claim to be anybody, and open a shell in any task.",
			"Turn ACLs on, and give each person a token with that person's name.")
	}
	namespaces := e.namespaces(ctx)
	for _, n := range nodes {
		e.checkProofKeys(n, settings.PublicKey)
		e.checkOtherDrivers(n, namespaces)
	}
	e.add(levelNote, unixUsersCheck, "Whoever has alloc-exec in a namespace can open a shell in its tasks, and is then their owner's Unix user. Tokens' rights were not checked for it.",
		`Where people share a namespace, give them no alloc-exec, which policy = "write" includes; or give each a namespace. See docs/unix-users.md.`)
	if settings.AllowDispatch {
		e.add(levelWarning, unixUsersCheck, "allow_dispatch is on, so whoever may dispatch a job chooses the input of tasks that run as its owner.",
			"Give dispatch-job only to those whom the owners trust, or take allow_dispatch out of unix_users.")
	}
	e.passUnlessFound(unixUsersCheck, "Caravan jobs run as their owners, and no job can choose another user on the %s and in the %s that this token sees.",
		report.Count(len(nodes), "node", "nodes"), report.Count(len(namespaces), "namespace", "namespaces"))
}

// proofKeys returns the keys by whose proof alone the node's driver changes the user.
func (n node) proofKeys() []string {
	if keys := n.attributes[names.NodeAttrUserProofKeys]; keys != "" && keys != names.NoUserProofKeys {
		return strings.Split(keys, ",")
	}
	return nil
}

func (e *checker) checkNoProofIsWanted(nodes []node) {
	for _, n := range nodes {
		if len(n.proofKeys()) > 0 {
			e.add(levelError, unixUsersCheck, "The driver wants proof of a task's user, and the controller gives none, so every task that names a user fails.",
				"Add a unix_users block to the controller's config, or take user_proof_keys out of the plugin's.", n.name)
		}
	}
}

func (e *checker) checkProofKeys(n node, key string) {
	if n.driver == nil {
		return
	}
	addKey := fmt.Sprintf("set user_proof_keys = [%q] in the plugin's config, and restart the Nomad client.", key)
	switch keys := n.proofKeys(); {
	case n.attributes[names.NodeAttrUserProofKeys] == "":
		e.add(levelError, unixUsersCheck, "The driver is too old for unix_users: Caravan jobs fail here, and a job that skips the controller can run as anybody.",
			"Upgrade it, "+addKey, n.name)
		return
	case len(keys) == 0:
		e.add(levelError, unixUsersCheck, "The driver wants no proof of a task's user, so a job that skips the controller can run as anybody.",
			"To stop that, "+addKey, n.name)
	case !slices.Contains(keys, key):
		e.add(levelError, unixUsersCheck, "The driver has another key than the controller, so no task can run as its owner here.",
			"Give all controllers the same key_file, "+addKey, n.name)
	}
	if n.attributes[names.NodeAttrSwitchesUser] != "true" {
		e.add(levelError, unixUsersCheck, "The Nomad client doesn't run as root, so no task can run as its owner here.", "Run it as root.", n.name)
	}
	if n.attributes[names.NodeAttrIsolation] == "none" {
		e.add(levelError, unixUsersCheck, "Tasks are not isolated, so one can change the files in another's folder, and so have its own code run as that task's user.",
			`Set isolation = "required" or "partial" in the plugin's config.`, n.name)
	}
}

// checkOtherDrivers takes any driver but ours for one in which a job chooses its user.
func (e *checker) checkOtherDrivers(n node, namespaces []*api.Namespace) {
	for _, driver := range n.otherDrivers {
		var open []string
		for _, namespace := range namespaces {
			if allowsDriver(namespace, driver) {
				open = append(open, namespace.Name)
			}
		}
		if len(open) == 0 {
			continue
		}
		e.add(levelError, unixUsersCheck, fmt.Sprintf("The driver %q lets a job choose its user, so a job in namespace %s that skips the controller can run as anybody.", driver, joinFirstFew(open)),
			fmt.Sprintf(`Set "driver.allowlist" = %q in the client's options, or enabled_task_drivers = [%q] in the capabilities of those namespaces.`, names.Driver, names.Driver), n.name)
	}
}
