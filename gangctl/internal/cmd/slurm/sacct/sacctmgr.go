package sacct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/slurm/getopt"
	"caravan/gangctl/internal/cmd/slurm/site"
	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
)

// Manager returns sacctmgr, which only reads.
func Manager() cli.Command {
	return getopt.Program{
		Name: "sacctmgr", Args: "list user|association|account|qos|cluster [NAME] [format=FIELDS]", Summary: "List the accounts and the QOS.",
		Options: append([]getopt.Option{
			{Name: "associations", Short: "s", Help: "a row for each account of a user"},
			{Name: "readonly", Short: "r", Help: "the default"},
			{Name: "immediate", Short: "i", Help: "the default: nothing is asked"},
		}, tableOptions...),
		Main: runManager,
	}.Command()
}

// entry has the values of one row of sacctmgr, by the names of their fields.
type entry map[string]string

func entryFields() (all []field[entry]) {
	for _, name := range []string{"Account", "Cluster", "Name", "Partition", "Priority", "QOS", "User"} {
		all = append(all, field[entry]{name: name, width: 10, text: func(e entry) string { return e[name] }})
		if name == "QOS" {
			all[len(all)-1].width = 20
		}
	}
	return all
}

// listRequest is a command line of sacctmgr.
type listRequest struct {
	entity           string
	names, format    []string
	users, accounts  []string
	withAssociations bool
}

func readListRequest(words []string) (request listRequest, err error) {
	abbreviates := func(word string, keywords ...string) string {
		i := slices.IndexFunc(keywords, func(k string) bool { return word != "" && strings.HasPrefix(k, strings.ToLower(word)) })
		return append([]string{""}, keywords...)[i+1]
	}
	if len(words) < 2 || abbreviates(words[0], "list", "show") == "" {
		return request, errors.New("only list and show are supported, since accounts and QOS are set in the controller's config")
	}
	if request.entity = abbreviates(words[1], "accounts", "associations", "clusters", "qos", "users"); request.entity == "" {
		return request, fmt.Errorf("%s is not supported: list user, association, account, qos or cluster", words[1])
	}
	lists := map[string]*[]string{"format": &request.format, "names": &request.names, "users": &request.users, "accounts": &request.accounts}
	for _, word := range words[2:] {
		key, value, isPair := strings.Cut(word, "=")
		switch list := lists[abbreviates(key, "format", "names", "users", "accounts")]; {
		case isPair && list == nil:
			return request, fmt.Errorf("the condition %s is not supported: use name, user, account or format", key)
		case isPair:
			*list = append(*list, view.List(value)...)
		case strings.EqualFold(word, "withassoc"):
			request.withAssociations = true
		case !strings.EqualFold(word, "where"):
			request.names = append(request.names, view.List(word)...)
		}
	}
	return request, nil
}

func runManager(ctx context.Context, r *getopt.Run) error {
	request, err := readListRequest(r.Words)
	if err != nil {
		return err
	}
	request.withAssociations = request.withAssociations || r.Has("associations")
	client, err := r.Connect()
	if err != nil {
		return err
	}
	cluster, err := client.SlurmCluster(ctx)
	if err != nil {
		return err
	}
	entries, standard := request.entries(cluster, client.Login())
	columns, bad := chooseColumns(entryFields(), view.List(cmp.Or(strings.Join(request.format, ","), standard)))
	if bad != "" {
		return fmt.Errorf("the field %s is not supported: use Account, Cluster, Name, Partition, Priority, QOS or User", bad)
	}
	return printTable(r, columns, entries)
}

// entries returns the rows, and the columns that they have by default. Accounts belong to no users here, so each user
// has them all.
func (q listRequest) entries(cluster report.SlurmCluster, login string) (entries []entry, standard string) {
	allQOS := slices.Compact(slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(cluster.QOS)), site.UsualQOS))))
	users, accounts := q.users, slices.Sorted(maps.Keys(cluster.Accounts))
	switch q.entity {
	case "clusters":
		return []entry{{"Cluster": cluster.Name, "Name": cluster.Name}}, "Cluster"
	case "qos":
		for _, name := range allQOS {
			if view.Allows(q.names, name) {
				entries = append(entries, entry{"Name": name, "QOS": name, "Priority": view.Number(cluster.QOS[name].Priority)})
			}
		}
		return entries, "Name,Priority"
	case "accounts":
		users, q.accounts, standard = []string{""}, append(q.accounts, q.names...), "Account"
	case "users":
		if users, standard = append(users, q.names...), "User,Account"; !q.withAssociations {
			accounts, standard = []string{""}, "User"
		}
	default:
		standard = "Cluster,Account,User,QOS"
	}
	if len(users) == 0 {
		users = []string{login}
	}
	for _, user := range users {
		for _, account := range accounts {
			if account == "" || view.Allows(q.accounts, account) {
				entries = append(entries, entry{
					"Cluster": cluster.Name, "User": user, "Account": account, "Name": cmp.Or(user, account), "QOS": strings.Join(allQOS, ","),
				})
			}
		}
	}
	return entries, standard
}
