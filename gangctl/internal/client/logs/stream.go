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
		if _, err = a.api.Raw().Query("/v1/client/fs/ls/"+a.id+"?path="+logDir, &files, a.query(ctx)); !removed(err) {
			break
		}
	}
	return files, err
}

func removed(err error) bool {
	return err != nil && strings.Contains(err.Error(), "no such file or directory")
}

func (a allocation) get(ctx context.Context, endpoint string, values url.Values) (io.ReadCloser, error) {
	return a.api.Raw().Response("/v1/client/fs/"+endpoint+"/"+a.id+"?"+values.Encode(), a.query(ctx))
}

// copy prints a listed file from an offset on.
func (a allocation) copy(ctx context.Context, to io.Writer, file segment, offset int64) (int64, error) {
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

// stream is the standard output or error of one task, and how far it has been read.
type stream struct {
	task, kind string
	lines      *Lines
	// tail is the number of lines to start with, or AllLines once that is done.
	tail int
	// Nomad rotates a log through numbered files, and removes the oldest.
	number int
	offset int64
	// gone is told of files that Nomad has removed too early.
	gone func(files string)
	// oldest and sizes are for readLog: the oldest file that Nomad was seen to have, and the sizes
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

type segment struct {
	name   string
	number int
	size   int64
}

func (s *stream) segments(files []api.AllocFileInfo) (segments []segment) {
	for _, file := range files {
		if number, ours := s.numberOf(file.Name); ours && number >= s.number {
			segments = append(segments, segment{file.Name, number, file.Size})
		}
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(a.number, b.number) })
	return segments
}

// readFiles prints what the listed files have beyond what was read before.
func (s *stream) readFiles(ctx context.Context, from allocation, files []api.AllocFileInfo) error {
	segments := s.segments(files)
	if s.tail != AllLines {
		segments = s.skipToTail(segments)
	}
	return s.print(func(to io.Writer) error {
		unfinished := s.number
		for _, segment := range segments {
			if err := s.noteGone(unfinished, segment.number); err != nil {
				return err
			}
			if segment.number > s.number {
				s.number, s.offset = segment.number, 0
			}
			if unfinished = segment.number + 1; segment.size <= s.offset {
				continue
			}
			n, err := from.copy(ctx, to, segment, s.offset)
			if s.offset += n; removed(err) && segment != segments[len(segments)-1] {
				unfinished = segment.number
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *stream) skipToTail(segments []segment) []segment {
	wanted := int64(tailBytes)
	for i, segment := range slices.Backward(segments) {
		if segment.size >= wanted {
			s.number, s.offset = segment.number, segment.size-wanted
			return segments[i:]
		}
		wanted -= segment.size
	}
	return segments
}

// noteGone says that the files from first up to next were removed, if there are any, and that
// what hadn't been read of them is lost. Nothing is missed while the tail is looked for.
func (s *stream) noteGone(first, next int) error {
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
	s.gone(files)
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
	_, err := s.lines.Write(lastLines(all.Bytes(), s.tail))
	s.tail = AllLines
	return err
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }
