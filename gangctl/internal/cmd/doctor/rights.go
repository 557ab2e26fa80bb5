package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
)

// probeName names a job and a variable that don't exist.
const probeName = "caravan-doctor-probe"

// right is something that the controller's token must be allowed to do. Its probe is a request that
// needs the right, but changes nothing.
type right struct {
	name, namespace string
	probe           func() error
	missing         bool
}

func (e *checker) requiredRights(ctx context.Context) []*right {
	read := func(name, namespace, endpoint string) *right {
		return &right{name: name, namespace: namespace, probe: func() error { return get(ctx, e.nomad, namespace, endpoint, new(any)) }}
	}
	write := func(name, namespace string, request func(*api.WriteOptions) error) *right {
		return &right{name: name, namespace: namespace, probe: func() error {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			return request((&api.WriteOptions{Namespace: namespace}).WithContext(ctx))
		}}
	}
	variables := func(namespace, pattern string) []*right {
		path := strings.Replace(pattern, "*", probeName, 1)
		const never = math.MaxInt64 // No variable has this index, so neither write can happen.
		return []*right{
			read("read on the variables "+pattern, namespace, "/v1/var/"+path),
			write("write on the variables "+pattern, namespace, func(o *api.WriteOptions) error {
				_, _, err := e.nomad.Variables().CheckedUpdate(&api.Variable{Path: path, ModifyIndex: never, Items: api.VariableItems{"probe": "1"}}, o)
				return err
			}),
			write("destroy on the variables "+pattern, namespace, func(o *api.WriteOptions) error {
				_, err := e.nomad.Variables().CheckedDelete(path, never, o)
				return err
			}),
		}
	}
	rights := append(variables(e.remote.StateNamespace(), "caravan/*"),
		read("node read", "", "/v1/nodes?per_page=1"),
		read("node_pool read", "", "/v1/node/pool/default"),
		read("operator read", "", "/v1/operator/scheduler/configuration"))
	for _, known := range e.namespaces(ctx) {
		namespace := known.Name
		rights = append(rights,
			read("list-jobs", namespace, "/v1/jobs?per_page=1"),
			read("read-job", namespace, "/v1/job/"+probeName),
			write("submit-job", namespace, func(o *api.WriteOptions) error { return e.maySubmit(known, o) }))
		rights = append(rights, variables(namespace, "nomad/jobs/*/gang-gate")...)
	}
	return rights
}

// maySubmit tries each use that the controller has for submit-job, since Nomad 1.11 also grants
// them one by one: to register, to plan, to revert and to purge.
func (e *checker) maySubmit(namespace *api.Namespace, o *api.WriteOptions) error {
	errRegister := nomad.MayRegister(o.Context(), e.nomad, "", namespace.Name)
	if errors.Is(errRegister, nomad.ErrRegistrationsRejected) {
		errRegister = nil // checkRules reports that.
	}
	jobs := e.nomad.Jobs()
	_, _, errPlan := jobs.Plan(nomad.ProbeJob(probeName, namespace), false, o)
	// Neither of these has a job to work on, so only a refusal tells anything.
	_, _, errRevert := jobs.Revert(probeName, math.MaxInt64, nil, o, "", "")
	_, _, errPurge := jobs.Deregister(probeName+"-"+rand.Text(), true, o)
	for _, err := range []error{errRegister, errPlan, errRevert, errPurge} {
		if isDenied(err) {
			return err
		}
	}
	return errRegister
}

// namespaces are the default one, and those in which the token has any right; Nomad hides the others.
func (e *checker) namespaces(ctx context.Context) []*api.Namespace {
	var listed []*api.Namespace
	_ = get(ctx, e.nomad, "", "/v1/namespaces", &listed) // The probes of the default namespace tell what is wrong.
	if !slices.ContainsFunc(listed, func(n *api.Namespace) bool { return n.Name == api.DefaultNamespace }) {
		listed = slices.Insert(listed, 0, &api.Namespace{Name: api.DefaultNamespace})
	}
	return listed
}

// innerBlock matches braces that nest up to three deep, as a namespace's variables block does in JSON.
const innerBlock = `\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}`

// writePolicy matches a namespace block with the policy "write".
const writePolicy = `namespace[^{}]*\{(?:[^}]|` + innerBlock + `)*policy"?\s*[=:]\s*"write"`

// These find a capability, or something that includes it.
var (
	grantsLifecycle = regexp.MustCompile(`"alloc-lifecycle"|` + writePolicy)
	grantsLogs      = regexp.MustCompile(`"read-logs"|"read-fs"|` + writePolicy)
)

// mayHave goes by the text of the policies, for a right that only a real allocation would prove. It is false
// only if none of them can be granting it.
func (e *checker) mayHave(ctx context.Context, token *api.ACLToken, grants *regexp.Regexp) bool {
	policies := token.Policies
	for _, link := range token.Roles {
		var role api.ACLRole
		if get(ctx, e.nomad, "", "/v1/acl/role/"+url.PathEscape(link.ID), &role) != nil {
			return true
		}
		for _, policy := range role.Policies {
			policies = append(policies, policy.Name)
		}
	}
	for _, name := range policies {
		var policy api.ACLPolicy
		if get(ctx, e.nomad, "", "/v1/acl/policy/"+url.PathEscape(name), &policy) != nil || grants.MatchString(policy.Rules) {
			return true
		}
	}
	return len(policies) == 0 // A workload identity names none.
}
