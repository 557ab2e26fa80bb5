package doctor_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

var simulated = withGPUAttribute(names.AttrSimulated, "true")

func TestGPUs(t *testing.T) {
	unhealthy := func(description string) change {
		return func(c *cluster) {
			c.nodes[0].NodeResources.Devices[1].Instances = []*api.NodeDevice{{HealthDescription: description}}
		}
	}
	// A client is named after its machine unless its config says otherwise.
	namesake := soundNode("n1", "GPU-b")
	namesake.ID = "id-of-a-second-client"
	testCheck(t, "gpus",
		given("healthy ones", withNode(soundNode("n2", "GPU-c"))).says("ok: GPUs: 3, each healthy and offered once"),
		given("none", withoutGPUs).says(),
		given("simulated ones", simulated).says(`note: The GPUs are simulated\. \[n1\]`, "ok: GPUs: 2"),
		given("a fault", unhealthy("Xid 79")).says(`warning: GPU-b gets no new work: Xid 79\. \[n1\].*nomad-device-caravan clear -dir DATA_DIR GPU-b`),
		given("a fault without a cause", unhealthy("")).says("warning: GPU-b gets no new work: no cause given"),
		given("a busy one", unhealthy(names.BusyPrefix+"another process")).says("warning: GPU-b gets no new work.*None: it gets work again"),
		given("NVIDIA's plugin has others", withNvidiaPlugin("GPU-z")).says("ok: GPUs: 2"),
		given("NVIDIA's plugin has one of ours", withNvidiaPlugin("GPU-z", "GPU-b")).says(`error: GPUs are offered twice, by NVIDIA's plugin and by ours.*\[n1\]`),
		given("two clients have the same", withNode(soundNode("n2", "GPU-a", "GPU-b"))).says(`error: .*twice, by the clients n1 and n2.*\[n1 n2\]`),
		given("one of them through NVIDIA's plugin", withNvidiaPlugin("GPU-z"), withNode(soundNode("n2", "GPU-z"))).says("error: .*twice, by the clients n1 and n2"),
		given("two clients of the same name", withNode(namesake)).says("error: .*twice, by the clients n1 and n1"),
	)
}

func TestHardware(t *testing.T) {
	noUVM := withAttributes(attributes{names.NodeAttrUVM: "/dev/nvidia-uvm is missing"})
	littleLocked := withAttributes(attributes{names.NodeAttrLockedMemory: "8388608"})
	rdma := func(state string) change { return withAttributes(attributes{names.NodeAttrInfiniBand: state}) }
	imex := func(state string) change { return withAttributes(attributes{names.NodeAttrIMEX: state}) }
	nvlink, exclusive := withGPUAttribute(names.AttrNVLinkDomain, "rack"), withGPUAttribute(names.AttrComputeMode, names.ComputeExclusive)
	testCheck(t, "hardware",
		given("no nvidia-uvm", noUVM).says("error: CUDA can't start.*nvidia-uvm is missing.*nvidia-modprobe"),
		given("simulated GPUs need none", noUVM, simulated).says(),
		given("an old driver reports nothing", noUVM, withAttributes(attributes{names.NodeAttrGPUIDs: ""})).says(),
		given("little locked memory", littleLocked).says("warning: Tasks can lock only 8.0 MiB.*LimitMEMLOCK"),
		given("which matters only with RDMA", littleLocked, rdma("none")).says("note: There is no RDMA adapter", "ok"),
		given("an adapter that can't be used", rdma("load the module")).says("warning: .*has an RDMA adapter: load the module"),
		given("NVLink across nodes", nvlink, imex("ok")).says("ok"),
		given("and no IMEX channel", nvlink).says("warning: .*no IMEX channel.*nvidia-imex"),
		given("a channel that tasks don't get", imex("imex_channels gives tasks none")).says("warning: .*gives tasks none"),
		given("exclusive mode under MPS", exclusive).says("ok"),
		given("and without MPS", exclusive, withAttributes(attributes{names.NodeAttrMPS: "false"})).says("warning: .*take no fractions.*nvidia-smi -c DEFAULT"),
	)
}

func TestLimits(t *testing.T) {
	with := func(name, value string) change { return withAttributes(attributes{name: value}) }
	noHardLimit, unlimitedContainers := with(names.NodeAttrHardLimit, "it needs 615"), with(names.NodeAttrContainers, "false")
	testCheck(t, "limits",
		given("the hard limit needs no guard", with(names.NodeAttrGuard, "off")).says("ok"),
		given("only the guard", noHardLimit).says("note: .*no hard limit: it needs 615", "ok"),
		given("a guard that warns", noHardLimit, with(names.NodeAttrGuard, "warn")).says(`warning: .*only reported.*memory_guard = "kill"`),
		given("neither", noHardLimit, with(names.NodeAttrGuard, "off")).says("warning: .*the memory guard is off"),
		given("Docker without limits", unlimitedContainers).says("warning: .*not enforced for containers"),
		given("Podman without limits", unlimitedContainers, with("driver.docker", ""), with("driver.podman", "1")).says("warning: .*not enforced for containers"),
		given("no containers", unlimitedContainers, with("driver.docker", "")).says("ok"),
		given("containers on simulated GPUs", unlimitedContainers, simulated).says("ok"),
		given("no isolation", with(names.NodeAttrIsolation, "none")).says("warning: Tasks are not isolated"),
		given("no cgroups", with(names.NodeAttrIsolation, "partial")).says("warning: CPU and memory limits are not enforced"),
		given("no MPS", with(names.NodeAttrMPS, "false")).says("note: Compute is not capped", "ok"),
		given("a node without GPUs", withoutGPUs, with(names.NodeAttrIsolation, "none")).says(),
	)
}
