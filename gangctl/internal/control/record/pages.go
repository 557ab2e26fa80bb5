package record

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
)

// maxPagedBytes bounds what damaged pages can unpack to.
const maxPagedBytes = 256 << 20

// pageList stands in a variable for a text that is too large for it. The text is compressed,
// encoded in base64, and cut into the variables PATH/SET/0, PATH/SET/1 and so on. Two sets take
// turns, and the list is written last, so a controller that dies halfway leaves the old text whole.
type pageList struct {
	Version int    `json:"version"`
	Set     string `json:"set"`
	Pages   int    `json:"pages"`
	// Checksum is the CRC-32 of the text.
	Checksum uint32 `json:"checksum"`
}

func (l pageList) path(owner string, page int) string {
	return fmt.Sprintf("%s/%s/%d", owner, l.Set, page)
}

// writePages stores a text in the set that the current list doesn't use.
func (s *Store) writePages(ctx context.Context, owner string, text []byte, current pageList) (pageList, error) {
	list := pageList{Set: "a", Checksum: crc32.ChecksumIEEE(text)}
	if current.Set == "a" {
		list.Set = "b"
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(text)
	if err := errors.Join(err, packer.Close()); err != nil {
		return list, fmt.Errorf("compress %s: %w", owner, err)
	}
	for page := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, packed.Bytes()), pageBytes) {
		variable := s.variable(list.path(owner, list.Pages))
		_, index, err := s.client.ReadVariable(ctx, variable)
		if err == nil {
			_, err = s.client.WriteVariable(ctx, variable, string(page), index)
		}
		if err != nil {
			return list, err
		}
		list.Pages++
	}
	return list, nil
}

// readPages returns the text that a list stands for. Its error is an *Unreadable if the pages aren't those
// that the list was written for.
func (s *Store) readPages(ctx context.Context, owner string, list pageList) (string, error) {
	if list.Set != "a" && list.Set != "b" {
		return "", &Unreadable{Path: owner, Err: fmt.Errorf("the set of pages %.20q is unknown", list.Set)}
	}
	var encoded strings.Builder
	for i := range list.Pages {
		page, index, err := s.client.ReadVariable(ctx, s.variable(list.path(owner, i)))
		if err != nil {
			return "", err
		}
		if index == 0 {
			return "", &Unreadable{Path: owner, Err: fmt.Errorf("its page %s is missing", list.path(owner, i))}
		}
		encoded.WriteString(page)
	}
	text, err := unpack(encoded.String())
	if err == nil && crc32.ChecksumIEEE(text) != list.Checksum {
		err = errors.New("they belong to another write")
	}
	if err != nil {
		return "", &Unreadable{Path: owner, Err: fmt.Errorf("unpack its pages: %w", err)}
	}
	return string(text), nil
}

func unpack(encoded string) ([]byte, error) {
	unpacker, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(unpacker, maxPagedBytes))
}
