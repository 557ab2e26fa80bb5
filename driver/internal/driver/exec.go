package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"caravan/driver/internal/state"
	"caravan/driver/internal/supervisor"
	"caravan/plugin/driverpb"
)

const (
	// keptOutput is how much ExecTask returns of each stream: its end.
	keptOutput = 64 << 10
	// lateInput is how long a session outlasts its command. The user's side doesn't wait for that.
	lateInput = 5 * time.Second
)

// ExecTask runs a command inside a task, as script checks do.
func (d *Driver) ExecTask(ctx context.Context, request *driverpb.ExecTaskRequest) (*driverpb.ExecTaskResponse, error) {
	if timeout := request.GetTimeout().AsDuration(); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	t, err := d.find(request.GetTaskId())
	if err == nil {
		err = t.checkScript(request.GetCommand())
	}
	if err != nil {
		return nil, err
	}
	var stdout, stderr tail
	exit, err := d.exec(ctx, request.GetTaskId(), supervisor.Command{Argv: request.GetCommand(), Stdout: &stdout, Stderr: &stderr})
	if err != nil {
		return nil, status.FromContextError(err).Err()
	}
	return &driverpb.ExecTaskResponse{Stdout: stdout, Stderr: stderr, Result: exitResult(exit)}, nil
}

// ExecTaskStreaming serves "nomad alloc exec".
func (d *Driver) ExecTaskStreaming(stream driverpb.Driver_ExecTaskStreamingServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	setup := first.GetSetup()
	if setup == nil {
		return errors.New("the first message of an exec session must be its setup")
	}
	stdin, input := io.Pipe()
	defer stdin.Close()
	sizes := make(chan [2]uint16, 1)
	go readSession(stream, input, sizes)

	var sending sync.Mutex
	stdout, stderr := sessionWriter{stream, &sending, false}, sessionWriter{stream, &sending, true}
	exit, err := d.exec(stream.Context(), setup.GetTaskId(), supervisor.Command{
		Argv: setup.GetCommand(), TTY: setup.GetTty(), Stdin: stdin, Resize: sizes, Stdout: stdout, Stderr: stderr,
	})
	if err != nil {
		// Nomad shows a long error as "unexpected EOF", so it goes out as a shell would send it.
		fmt.Fprintf(stderr, "%v\r\n", err)
		exit = state.Exit{Code: 127}
	}
	closed := &driverpb.ExecIO{Close: true}
	err = errors.Join(
		stream.Send(&driverpb.ExecTaskStreamingResponse{Stdout: closed}),
		stream.Send(&driverpb.ExecTaskStreamingResponse{Stderr: closed}),
		stream.Send(&driverpb.ExecTaskStreamingResponse{Exited: true, Result: exitResult(exit)}))
	// If Nomad can't send us input, it drops the output that it has yet to read. So input is taken for a while longer.
	_ = stdin.Close()
	select {
	case <-stream.Context().Done():
	case <-time.After(lateInput):
	}
	return err
}

func (d *Driver) exec(ctx context.Context, id string, command supervisor.Command) (state.Exit, error) {
	t, err := d.find(id)
	if err != nil {
		return state.Exit{}, err
	}
	client, err := t.running()
	if err != nil {
		return state.Exit{}, err
	}
	return client.Exec(ctx, command)
}

// readSession keeps only the latest size in sizes, which must have room for one.
func readSession(stream driverpb.Driver_ExecTaskStreamingServer, input *io.PipeWriter, sizes chan [2]uint16) {
	defer input.Close()
	for {
		message, err := stream.Recv()
		if err != nil {
			return
		}
		if size := message.GetTtySize(); size != nil {
			select {
			case <-sizes:
			default:
			}
			sizes <- [2]uint16{uint16(size.GetHeight()), uint16(size.GetWidth())}
		}
		if data := message.GetStdin().GetData(); len(data) > 0 {
			_, _ = input.Write(data) // The command may have closed its input.
		}
		if message.GetStdin().GetClose() {
			_ = input.Close()
		}
	}
}

type sessionWriter struct {
	stream   driverpb.Driver_ExecTaskStreamingServer
	sending  *sync.Mutex
	isStderr bool
}

func (w sessionWriter) Write(data []byte) (int, error) {
	response := &driverpb.ExecTaskStreamingResponse{Stdout: &driverpb.ExecIO{Data: data}}
	if w.isStderr {
		response.Stdout, response.Stderr = nil, response.Stdout
	}
	w.sending.Lock()
	defer w.sending.Unlock()
	return len(data), w.stream.Send(response)
}

type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(len(*t)-keptOutput, 0):]
	return len(data), nil
}
