package submit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/hashicorp/nomad/api"
	"github.com/zclconf/go-cty/cty"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/names"
)

const (
	groupName = "main"
	taskName  = "main"
	// portLabel names the port of -port in the jobspec, and envPort has its number.
	portLabel = "http"
	envPort   = "PORT"
)

// block is the body of an HCL block. Its setters leave out zero values.
type block struct{ *hclwrite.Body }

func (b block) add(kind string, labels ...string) block {
	if len(b.Attributes())+len(b.Blocks()) > 0 {
		b.AppendNewline()
	}
	return block{b.AppendNewBlock(kind, labels).Body()}
}

func (b block) text(name, value string) {
	if value != "" {
		b.SetAttributeValue(name, cty.StringVal(value))
	}
}

func (b block) number(name string, value int) {
	if value != 0 {
		b.SetAttributeValue(name, cty.NumberIntVal(int64(value)))
	}
}

func (b block) texts(name string, values []string) {
	if len(values) == 0 {
		return
	}
	newline := &hclwrite.Token{Type: hclsyntax.TokenNewline, Bytes: []byte("\n")}
	tokens := hclwrite.Tokens{{Type: hclsyntax.TokenOBrack, Bytes: []byte("[")}, newline}
	for _, value := range values {
		tokens = append(tokens, hclwrite.TokensForValue(cty.StringVal(value))...)
		tokens = append(tokens, &hclwrite.Token{Type: hclsyntax.TokenComma, Bytes: []byte(",")}, new(*newline))
	}
	b.SetAttributeRaw(name, append(tokens, &hclwrite.Token{Type: hclsyntax.TokenCBrack, Bytes: []byte("]")}))
}

func (b block) pairs(kind string, values map[string]string) {
	if len(values) == 0 {
		return
	}
	inner := b.add(kind)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		inner.SetAttributeValue(name, cty.StringVal(values[name]))
	}
}

func (b block) constraint(attribute, operator, value string) {
	c := b.add("constraint")
	c.SetAttributeRaw("attribute", hclwrite.Tokens{{Type: hclsyntax.TokenIdent, Bytes: []byte(strconv.Quote(attribute))}})
	c.text("operator", operator)
	c.text("value", value)
}

// hcl returns the jobspec.
func (r *request) hcl() string {
	file := hclwrite.NewEmptyFile()
	job := block{file.Body()}.add("job", r.id)
	job.text("name", r.name)
	job.text("type", api.JobTypeBatch)
	job.text("namespace", r.namespace)
	job.text("node_pool", r.pool)
	job.number("priority", r.priority)
	job.constraint(jobspec.HoldAttribute, "is_set", "")
	job.pairs("meta", r.meta())

	group := job.add("group", groupName)
	group.number("count", r.count)
	if r.port {
		group.add("network").add("port", portLabel)
	}
	for i, v := range r.volumes {
		request := group.add("volume", volumeLabel(i))
		request.text("type", "host")
		request.text("source", v.source)
		request.SetAttributeValue("read_only", cty.BoolVal(v.readOnly))
	}
	r.writeTask(group.add("task", taskName))
	return string(file.Bytes())
}

func volumeLabel(index int) string { return "volume" + strconv.Itoa(index) }

func (r *request) meta() map[string]string {
	meta := map[string]string{}
	maps.Copy(meta, r.gangOptions)
	if r.indexes != nil {
		meta[jobspec.ArrayKey] = r.array
	}
	if r.isArray() {
		meta["gang_mode"] = "independent"
	} else {
		// An array of one runs as a plain job, for which these keys would be an error.
		delete(meta, "gang_max_parallel")
		delete(meta, jobspec.ReuseMembersKey)
	}
	return meta
}

func (r *request) writeTask(task block) {
	driver := names.Driver
	if r.image != "" {
		driver = cmp.Or(r.imageDriver, "docker")
	}
	task.text("driver", driver)
	task.text("user", r.user)
	task.text("kill_signal", r.killSignal)
	if r.killTimeout > 0 {
		task.text("kill_timeout", r.killTimeout.String())
	}
	r.writeConfig(task.add("config"), driver)
	if r.reusesMembers() {
		task.add("identity").SetAttributeValue("env", cty.True)
	}
	env := r.literalEnv()
	if r.port {
		env[envPort] = "${NOMAD_PORT_" + portLabel + "}" // Nomad's client fills it in.
	}
	task.pairs("env", env)
	if r.gpuMemoryMiB > 0 && r.milli == 0 {
		task.pairs("meta", map[string]string{"gang_gpu_memory": fmt.Sprintf("%dMiB", r.gpuMemoryMiB)})
	}
	r.writeResources(task.add("resources"))
	for i, v := range r.volumes {
		mount := task.add("volume_mount")
		mount.text("volume", volumeLabel(i))
		mount.text("destination", v.path)
		mount.SetAttributeValue("read_only", cty.BoolVal(v.readOnly))
	}
	for _, f := range r.attachedFiles() {
		template := task.add("template")
		template.text("destination", "local/"+f.name)
		template.text("perms", "755")
		template.text("change_mode", "noop")
		template.text("data", f.template())
	}
}

func (r *request) writeConfig(config block, driver string) {
	command := r.commandLine()
	if r.watchdog != nil {
		command = r.watchdog
	}
	if r.reusesMembers() {
		command = slices.Concat([]string{"gangctl", "member", "tasks", "--"}, command)
	}
	config.text("image", r.image)
	if r.noEntrypoint {
		config.texts("entrypoint", command[:1])
	} else {
		config.text("command", command[0])
	}
	config.texts("args", command[1:])
	config.texts("unveil", r.unveil)
	if r.image != "" && r.gang && r.count > 1 {
		// Frameworks open more ports than those of the rendezvous.
		config.text("network_mode", "host")
	} else if r.image != "" && r.port {
		config.texts("ports", []string{portLabel})
	}
	switch {
	case driver == "docker":
		// The default of 64 MiB is too little for data loaders and NCCL. Older podman drivers refuse this key.
		config.number("shm_size", r.memoryMiB<<20)
	case driver == "podman" && r.hasGPUs():
		// The controller narrows this to the member's own.
		config.texts("devices", []string{"nvidia.com/gpu=all"})
	}
}

func (r *request) writeResources(resources block) {
	resources.number("cpu", r.megahertz)
	resources.number("cores", r.cores)
	resources.number("memory", r.memoryMiB)
	if !r.hasGPUs() {
		return
	}
	device := resources.add("device", names.Vendor+"/"+names.MilliType)
	device.number("count", r.milli)
	if r.gpuModels != nil {
		device.constraint("${device.attr."+names.AttrModel+"}", api.ConstraintRegex, jobspec.GPUModelPattern(r.gpuModels))
	}
	if r.gpuMemoryMiB > 0 && r.milli > 0 {
		device.constraint("${device.attr."+names.AttrMemory+"}", ">=", fmt.Sprintf("%d MiB", r.gpuMemoryMiB))
	}
}
