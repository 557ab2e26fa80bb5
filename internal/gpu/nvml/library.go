//go:build linux && cgo

package nvml

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"

	"caravan/internal/gpu"
)

type library struct {
	api gonvml.Interface
	// searches are the calls that handle has left running.
	searches sync.WaitGroup

	mu sync.Mutex // Never held during a call on a GPU, which may hang.
	// handles are kept because NVML's own search by UUID fails when it meets a broken GPU.
	handles map[string]gonvml.Device
	events  gonvml.EventSet
}

// Open loads the library at path, or DefaultPath if that is empty. A process can use only one
// file as the library in its life.
func Open(path string) (gpu.Library, error) {
	path = cmp.Or(path, DefaultPath)
	// go-nvml drops the dynamic linker's reason for a failure, so ask the linker first.
	file := dl.New(path, dl.RTLD_LAZY)
	if err := file.Open(); err != nil {
		return nil, fmt.Errorf("load NVIDIA's library: %w", err)
	}
	defer file.Close()
	for _, symbol := range []string{
		"nvmlInit_v2", "nvmlShutdown", "nvmlErrorString", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2",
		"nvmlDeviceGetUUID", "nvmlDeviceGetName", "nvmlDeviceGetMemoryInfo",
	} {
		if file.Lookup(symbol) != nil {
			return nil, fmt.Errorf("load NVIDIA's library: %s has no function %s", path, symbol)
		}
	}
	api := gonvml.New(gonvml.WithLibraryPath(path))
	if ret := api.Init(); ret != gonvml.SUCCESS {
		return nil, failure("start NVML", ret)
	}
	return &library{api: api, handles: map[string]gonvml.Device{}}, nil
}

func (l *library) Close() error {
	l.searches.Wait()
	if l.events != nil && l.has("nvmlEventSetFree") {
		_ = l.events.Free() // Shutdown frees it in any case.
	}
	return failure("stop NVML", l.api.Shutdown())
}

func (l *library) Count() (int, error) {
	count, ret := l.api.DeviceGetCount()
	return count, failure("count the GPUs", ret)
}

// has reports whether the library has all of the functions.
func (l *library) has(symbols ...string) bool {
	for _, symbol := range symbols {
		if l.api.Extensions().LookupSymbol(symbol) != nil {
			return false
		}
	}
	return true
}

// identify returns the handle and the UUID of the GPU at an index, and remembers them.
func (l *library) identify(index int) (gonvml.Device, string, error) {
	device, ret := l.api.DeviceGetHandleByIndex(index)
	if ret != gonvml.SUCCESS {
		return nil, "", failure("open the GPU", ret)
	}
	uuid, ret := device.GetUUID()
	if ret != gonvml.SUCCESS {
		return nil, "", failure("read the UUID", ret)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handles[uuid] = device
	return device, uuid, nil
}

func (l *library) handle(uuid string) (gonvml.Device, error) {
	l.mu.Lock()
	device, ok := l.handles[uuid]
	l.mu.Unlock()
	if ok {
		return device, nil
	}
	count, err := l.Count()
	if err != nil {
		return nil, err
	}
	// All GPUs are asked at once, so that one that hangs hides no other.
	answers := make(chan gonvml.Device, count)
	for index := range count {
		l.searches.Go(func() {
			device, found, _ := l.identify(index)
			if found != uuid {
				device = nil
			}
			answers <- device
		})
	}
	for range count {
		if device := <-answers; device != nil {
			return device, nil
		}
	}
	return nil, fmt.Errorf("no working GPU has the UUID %s", uuid)
}

// failure returns nil for SUCCESS.
func failure(action string, ret gonvml.Return) error {
	switch ret {
	case gonvml.SUCCESS:
		return nil
	case gonvml.ERROR_GPU_IS_LOST, gonvml.ERROR_RESET_REQUIRED:
		return fmt.Errorf("%w: %s: %w", gpu.ErrLost, action, ret)
	default:
		return fmt.Errorf("%s: %w", action, ret)
	}
}

// lacks reports whether a return code means that the driver, the GPU or this user will never get
// an answer to the call. A driver may call a struct that is too new for it an invalid argument.
func lacks(ret gonvml.Return) bool {
	switch ret {
	case gonvml.ERROR_NOT_SUPPORTED, gonvml.ERROR_FUNCTION_NOT_FOUND, gonvml.ERROR_NO_PERMISSION,
		gonvml.ERROR_ARGUMENT_VERSION_MISMATCH, gonvml.ERROR_INVALID_ARGUMENT, gonvml.ERROR_DEPRECATED:
		return true
	default:
		return false
	}
}

// optional returns the result of a function that the library or the GPU may lack.
func optional[T any](l *library, symbol string, call func() (T, gonvml.Return)) (T, bool) {
	if l.has(symbol) {
		if value, ret := call(); ret == gonvml.SUCCESS {
			return value, true
		}
	}
	var zero T
	return zero, false
}
