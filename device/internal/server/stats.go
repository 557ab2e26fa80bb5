package server

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"caravan/device/internal/meter"
	"caravan/device/internal/monitor"
	"caravan/internal/names"
	"caravan/plugin/devicepb"
	"caravan/plugin/sharedpb"
)

// pollsPerStats spaces the stats out. Nomad asks for them every second, but each response has an
// entry for every slice.
const pollsPerStats = 5

// longestStatsInterval keeps the stats fresh enough for the controller to count on them.
const longestStatsInterval = 30 * time.Second

// Stats sends each GPU's memory and load.
func (s *Server) Stats(request *devicepb.StatsRequest, stream devicepb.DevicePlugin_StatsServer) error {
	ticks := time.Tick(max(request.GetInterval().AsDuration(), min(pollsPerStats*s.config.PollInterval, longestStatsInterval)))
	for {
		offers, _, err := s.offers(stream.Context())
		if err != nil {
			return err
		}
		response := &devicepb.StatsResponse{}
		for _, offer := range offers {
			response.Groups = append(response.Groups, groupStats(offer, s.meter.Totals(offer.UUID), time.Now()))
		}
		if err := stream.Send(response); err != nil {
			return err
		}
		select {
		case <-ticks:
		case <-stream.Context().Done():
			return nil
		}
	}
}

// groupStats gives every slice the summary, because Nomad expects stats for each that an
// allocation holds. Only the first has details. The others' are empty and not absent, which
// Nomad's command line can't print.
func groupStats(offer monitor.Offer, use *meter.Totals, now time.Time) *devicepb.GroupStats {
	summary := &sharedpb.StatValue{StringVal: wrapperspb.String("no answer")}
	details := map[string]*sharedpb.StatValue{"Model": {StringVal: wrapperspb.String(offer.Model)}}
	if status := offer.Status; status != nil {
		summary = &sharedpb.StatValue{
			IntNumerator: wrapperspb.Int64(status.UsedMiB), IntDenominator: wrapperspb.Int64(offer.MemoryMiB), Unit: "MiB",
		}
		details[names.StatMemory] = summary
		add := func(name string, value *int64, unit string) {
			if value != nil {
				details[name] = &sharedpb.StatValue{IntNumerator: wrapperspb.Int64(*value), Unit: unit}
			}
		}
		add(names.StatUtilization, status.Utilization, "%")
		add("Memory utilization", status.MemoryUtilization, "%")
		add("Temperature", status.TemperatureC, "C")
		add("Power usage", status.PowerW, "W")
		add("Uncorrected ECC errors", status.UncorrectedECC, "")
		addUse(details, use)
	}
	if offer.Problem != "" {
		details["Health"] = &sharedpb.StatValue{StringVal: wrapperspb.String(offer.Problem)}
	}
	ids := sliceIDs(offer)
	brief := &devicepb.InstanceStats{Summary: summary, Details: &sharedpb.StatObject{}, Timestamp: timestamppb.New(now)}
	instances := make(map[string]*devicepb.InstanceStats, len(ids))
	for _, id := range ids {
		instances[id] = brief
	}
	instances[ids[0]] = &devicepb.InstanceStats{
		Summary: summary, Details: &sharedpb.StatObject{Attributes: details}, Timestamp: brief.GetTimestamp(),
	}
	return &devicepb.GroupStats{Vendor: names.Vendor, Type: names.DeviceType(offer.SliceMilli), Name: offer.UUID, Instances: instances}
}
