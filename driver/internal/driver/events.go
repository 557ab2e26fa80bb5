package driver

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"caravan/plugin/driverpb"
)

// eventBacklog is how many events wait for Nomad to read them. Later ones go only to the log.
const eventBacklog = 1024

func (d *Driver) emit(t *task, message string) {
	d.emitTo(t.id(), t.Nomad.GetAllocId(), t.Nomad.GetName(), message)
}

func (d *Driver) emitTo(id, allocID, name, message string) {
	event := &driverpb.TaskEvent{TaskId: id, AllocId: allocID, TaskName: name, Timestamp: timestamppb.Now(), Message: message}
	select {
	case d.events <- event:
	default:
		d.log.Warn("dropped a task event", "task", id, "message", message)
	}
}

// TaskEvents streams the events that "nomad alloc status" shows.
func (d *Driver) TaskEvents(_ *driverpb.TaskEventsRequest, stream driverpb.Driver_TaskEventsServer) error {
	for {
		select {
		case <-stream.Context().Done():
			return nil
		case event := <-d.events:
			if err := stream.Send(event); err != nil {
				return err
			}
		}
	}
}
