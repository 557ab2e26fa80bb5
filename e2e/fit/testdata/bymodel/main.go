// Command bymodel is a device plugin that offers the GPUs in $GPUS as NVIDIA's plugin would: one
// group of nvidia/gpu for each model.
package main

import (
	"context"
	"encoding/json"
	"os"

	"caravan/internal/names"
	"caravan/plugin"
	"caravan/plugin/basepb"
	"caravan/plugin/devicepb"
	"caravan/plugin/schema"
	"caravan/plugin/sharedpb"
)

type config struct {
	Enabled bool `hcl:"enabled"`
}

type server struct {
	devicepb.UnimplementedDevicePluginServer
}

func (server) Fingerprint(_ *devicepb.FingerprintRequest, stream devicepb.DevicePlugin_FingerprintServer) error {
	var gpus []struct {
		UUID, Model string
		MemoryMiB   int64
	}
	if err := json.Unmarshal([]byte(os.Getenv("GPUS")), &gpus); err != nil {
		return err
	}
	response, byModel := &devicepb.FingerprintResponse{}, map[string]*devicepb.Group{}
	for _, gpu := range gpus {
		group := byModel[gpu.Model]
		if group == nil {
			group = &devicepb.Group{Vendor: names.Vendor, Type: names.NvidiaType, Name: gpu.Model, Attributes: map[string]*sharedpb.Attribute{
				"memory": plugin.Int(gpu.MemoryMiB, "MiB"), "driver_version": plugin.String("570.00"),
			}}
			byModel[gpu.Model], response.Groups = group, append(response.Groups, group)
		}
		group.Instances = append(group.Instances, &devicepb.Instance{Id: gpu.UUID, Healthy: true})
	}
	if err := stream.Send(response); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (server) Reserve(context.Context, *devicepb.ReserveRequest) (*devicepb.ReserveResponse, error) {
	return &devicepb.ReserveResponse{Reservation: &devicepb.Reservation{}}, nil
}

func (server) Stats(_ *devicepb.StatsRequest, stream devicepb.DevicePlugin_StatsServer) error {
	<-stream.Context().Done()
	return nil
}

func main() {
	configure := func([]byte, *basepb.ClientConfig) error { return nil }
	plugin.ServeDevice(plugin.Base{Name: "bymodel", Version: "1.0.0", Schema: schema.Of[config](), Configure: configure}, server{}, plugin.NewLogger())
}
