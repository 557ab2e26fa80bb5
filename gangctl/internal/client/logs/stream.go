package logs

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
)

const (
	logDir = "alloc/logs/"
	// Each request is bounded, so that a silent node holds up the others only for so long.
	listTimeout = 20 * time.Second
	readTimeout = 5 * time.Minute
	// tailBytes is how far back Options.Tail looks.
	tailBytes = 1 << 20
)

// allocation reaches one allocation's files. Requests go through the agent that the user named,
// and none stays open: Nomad allows a client 100 connections, and a gang has more outputs.
type allocation struct {
	api           *api.Client
	namespace, id string
}

// list tries again if Nomad removes a file just while it lists it.
func (a allocation) list(ctx context.Context) (files []api.AllocFileInfo, err error) {
	const tries = 3
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	for range tries {
		_, err = a.api.Raw().Query("/v1/client/fs/ls/"+a.id+"?path="+logDir, &files, a.query(ctx))
		if !nomad.IsFileRemoved(err) {
			break
		}
	}
	return files, err
}

func (a allocation) get(ctx context.Context, endpoint string, values url.Values) (io.ReadCloser, error) {
	return a.api.Raw().Response("/v1/client/fs/"+endpoint+"/"+a.id+"?"+values.Encode(), a.query(ctx))
}

// copy prints a listed file from an offset on.
func (a allocation) copy(ctx context.Context, to io.Writer, file logFile, offset int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	body, err := a.get(ctx, "readat", url.Values{"path": {logDir + file.name}, "offset": {itoa(offset)}, "limit": {itoa(file.size - offset)}})
	if err != nil {
		return 0, err
	}
	defer body.Close()
	return io.Copy(to, body)
}

func (a allocation) query(ctx context.Context) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: a.namespace}).WithContext(ctx)
}

// lineWriter is a *Lines or a *taskLines.
type lineWriter interface {
	io.Writer
	Flush() error
}

// stream is the standard output or error of one task, and how far it has been read.
type stream struct {
	task, kind string
	lines      lineWriter
	// tail is the number of lines to start with, or AllLines once that is done.
	tail int
	// number and offset are the file and the byte to read next. Nomad rotates a log through numbered
	// files, and removes the oldest.
	number int
	offset int64
	// onRemoved is told of files that Nomad removed before they had been read.
	onRemoved func(files string)
	// oldest and sizes are for readViaLogsRoute: the oldest file that Nomad was seen to have, and the sizes
	// of the files before number.
	oldest int
	sizes  map[int]int64
}

// numberOf returns the number in the name of one of the stream's files.
func (s *stream) numberOf(name string) (number int, ours bool) {
	suffix, ours := strings.CutPrefix(name, s.task+"."+s.kind+".")
	number, err := strconv.Atoi(suffix)
	return number, ours && err == nil
}

type logFile struct {
	name   string
	number int
	size   int64
}

func (s *stream) unreadFiles(files []api.AllocFileInfo) (unread []logFile) {
	for _, file := range files {
		if number, ours := s.numberOf(file.Name); ours && number >= s.number {
			unread = append(unread, logFile{file.Name, number, file.Size})
		}
	}
	slices.SortFunc(unread, func(a, b logFile) int { return cmp.Compare(a.number, b.number) })
	return unread
}

// readFiles prints what the listed files have beyond what was read before.
func (s *stream) readFiles(ctx context.Context, from allocation, files []api.AllocFileInfo) error {
	logFiles := s.unreadFiles(files)
	if s.tail != AllLines {
		logFiles = s.skipToTail(logFiles)
	}
	return s.print(func(to io.Writer) error {
		unfinished := s.number
		for _, file := range logFiles {
			if err := s.reportRemoved(unfinished, file.number); err != nil {
				return err
			}
			if file.number > s.number {
				s.number, s.offset = file.number, 0
			}
			unfinished = file.number + 1
			if file.size <= s.offset {
				continue
			}
			n, err := from.copy(ctx, to, file, s.offset)
			s.offset += n
			if nomad.IsFileRemoved(err) && file != logFiles[len(logFiles)-1] {
				unfinished = file.number
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *stream) skipToTail(files []logFile) []logFile {
	wanted := int64(tailBytes)
	for i, file := range slices.Backward(files) {
		if file.size >= wanted {
			s.number, s.offset = file.number, file.size-wanted
			return files[i:]
		}
		wanted -= file.size
	}
	return files
}

// reportRemoved tells the user that the files from first to just before next were removed before they
// had been read to their ends. It says nothing if there are none, or if only the last lines were asked
// for.
func (s *stream) reportRemoved(first, next int) error {
	if first >= next || s.tail != AllLines {
		return nil
	}
	files := fmt.Sprintf("%s.%s.%d", s.task, s.kind, first)
	if next-first > 1 {
		files += fmt.Sprintf(" to .%d", next-1)
	}
	if first == s.number && s.offset > 0 {
		files += fmt.Sprintf(", of which %d bytes had been read", s.offset)
	}
	// What follows the gap is no part of the line before it.
	err := s.lines.Flush()
	s.onRemoved(files)
	return err
}

func (s *stream) print(read func(io.Writer) error) error {
	if s.tail == AllLines {
		return read(s.lines)
	}
	var all bytes.Buffer
	if err := read(&all); err != nil {
		return err
	}
	_, err := s.lines.Write(lastLinesOfTasks(all.Bytes(), s.tail))
	s.tail = AllLines
	return err
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }
