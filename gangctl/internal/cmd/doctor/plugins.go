package doctor

import (
	"fmt"
	"slices"
	"strings"

	"caravan/internal/names"
)

const pluginsCheck = "plugins"

func (e *checker) checkPlugins(nodes []node) {
	drivers, offering := 0, 0
	for _, n := range nodes {
		e.checkDriver(n)
		if n.driver != nil {
			drivers++
		}
		if len(n.gpus) > 0 {
			offering++
		} else {
			e.checkDevicePlugin(n)
		}
	}
	if drivers == 0 {
		e.add(levelError, pluginsCheck, "No node has the driver, so no gang can start.", "Install "+names.DriverPlugin+" as docs/install.md says.")
	}
	if offering == 0 {
		e.add(levelError, pluginsCheck, "No node offers GPUs to Caravan.", "Install "+names.DevicePlugin+" on the GPU nodes, as docs/install.md says.")
	}
	e.passUnlessFound(pluginsCheck, "The driver runs on %d of %d nodes, and %d offer GPUs.", drivers, len(nodes), offering)
}

func (e *checker) checkDriver(n node) {
	switch {
	case n.driver == nil:
		level := levelWarning
		if len(n.gpus) > 0 || n.config.hasPluginBlock(names.DriverPlugin) || n.config.mislabelled(names.DriverPlugin) != "" {
			level = levelError
		}
		cause, fix := n.config.whyMissing(names.DriverPlugin)
		e.add(level, pluginsCheck, "The driver is missing, so no member of a gang can run here"+cause+".", fix, n.name)
	case !n.driver.Healthy || !strings.EqualFold(n.driver.HealthDescription, "healthy"):
		e.add(levelError, pluginsCheck, "The driver says: "+n.driver.HealthDescription+".",
			"Mend that, in the plugin's config if need be, and restart the Nomad client; see docs/driver.md.", n.name)
	}
}

// checkDevicePlugin explains a node without GPUs of ours. Nomad shows nothing of a device plugin
// that has no devices, so it goes by the client's config and by what the driver knows of NVML.
func (e *checker) checkDevicePlugin(n node) {
	const nvmlFix = `Install NVIDIA's driver, so that "nvidia-smi" works and libnvidia-ml.so.1 is on the library path, or name the file in nvml_library. Then restart the Nomad client.`
	nvml := n.attributes[names.NodeAttrNVML]
	broken := nvml != "" && nvml != "ok"
	cause, fix := n.config.whyMissing(names.DevicePlugin)
	switch {
	case n.config.mislabelled(names.DevicePlugin) != "":
		e.add(levelError, pluginsCheck, "The device plugin is not loaded"+cause+".", fix, n.name)
	case len(n.nvidiaPluginGPUs) > 0:
		e.add(levelNote, pluginsCheck, "NVIDIA's plugin offers the GPUs here, and Caravan none.", "To share them, replace that plugin by "+names.DevicePlugin+".", n.name)
	case broken && n.config.hasPluginBlock(names.DevicePlugin):
		e.add(levelError, pluginsCheck, "The device plugin is configured, but NVML was not found or can't be used: "+nvml+".", nvmlFix, n.name)
	case broken && n.config == nil:
		e.add(levelNote, pluginsCheck, "No GPUs are offered, and NVML was not found or can't be used: "+nvml+".", "None for a node without GPUs. "+nvmlFix, n.name)
	case n.config.hasPluginBlock(names.DevicePlugin):
		e.add(levelError, pluginsCheck, "The device plugin is configured, but offers no GPUs.",
			fmt.Sprintf("Check that %s is in %s and executable, that NVML works, and that ignored_gpu_ids and MIG leave some GPU. The client's log says which.",
				names.DevicePlugin, n.config.PluginDir), n.name)
	case nvml == "ok":
		e.add(levelError, pluginsCheck, "NVML works here, but the device plugin offers no GPUs"+cause+".", fix, n.name)
	}
}

func (c *agentConfig) hasPluginBlock(label string) bool {
	return c != nil && slices.ContainsFunc(c.Plugins, func(p struct{ Name string }) bool { return p.Name == label })
}

// mislabelled returns the label of a block that seems meant for the plugin but has the wrong name. It
// returns "" if there is none, or if the plugin has a correct block.
func (c *agentConfig) mislabelled(plugin string) string {
	if c == nil || c.hasPluginBlock(plugin) {
		return ""
	}
	for _, p := range c.Plugins {
		label := strings.ToLower(p.Name)
		if p.Name == names.DriverPlugin || p.Name == names.DevicePlugin || !strings.Contains(label, "caravan") && !strings.Contains(label, names.MilliType) {
			continue
		}
		forDevice := strings.Contains(label, "device") || strings.Contains(label, "gpu") || c.hasPluginBlock(names.DriverPlugin)
		if forDevice == (plugin == names.DevicePlugin) {
			return p.Name
		}
	}
	return ""
}

// whyMissing returns a cause, to append to a sentence, and its fix.
func (c *agentConfig) whyMissing(plugin string) (cause, fix string) {
	const restart = ", and restart the Nomad client."
	switch {
	case c == nil:
		return "", fmt.Sprintf("Put %s in the client's plugin_dir, give it a block labelled exactly plugin %q%s "+
			"With agent read, and a way to the client's HTTP port, this command tells which is wrong.", plugin, plugin, restart)
	case c.mislabelled(plugin) != "":
		return fmt.Sprintf(": its block has the wrong label, %q", c.mislabelled(plugin)),
			fmt.Sprintf("The label must be the program's file name. Write plugin %q%s", plugin, restart)
	case !c.hasPluginBlock(plugin):
		return ": the client's config has no block for it", fmt.Sprintf("Put %s in %s, add plugin %q {} to the config%s", plugin, c.PluginDir, plugin, restart)
	case plugin == names.DriverPlugin && c.forbidsDriver():
		return ": the client's driver.allowlist or driver.denylist bars it", fmt.Sprintf("Allow the driver %q in the client's options%s", names.Driver, restart)
	}
	return ": it is configured, but Nomad found no such program", fmt.Sprintf("Put %s in %s under that name, make it executable%s", plugin, c.PluginDir, restart)
}

func (c *agentConfig) forbidsDriver() bool {
	lists := func(option string) bool {
		return slices.Contains(strings.Split(strings.ReplaceAll(c.Client.Options[option], " ", ""), ","), names.Driver)
	}
	return c.Client.Options["driver.allowlist"] != "" && !lists("driver.allowlist") || lists("driver.denylist")
}
