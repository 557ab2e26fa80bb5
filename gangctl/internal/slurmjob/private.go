package slurmjob

import (
	"bytes"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/gob"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// EnvSealedPrefix, with a number from 0, names the task's variables that have the pieces of the sealed Private.
	EnvSealedPrefix = "CARAVAN_SLURM_SEALED_"
	// MaxSealed keeps a job small, since Nomad copies it into each allocation.
	MaxSealed = 512 << 10

	// pieceSize is below Linux's limit on one variable.
	pieceSize    = 96 << 10
	sealedFormat = "v1:"
)

// Private is the part of a job that may hold secrets. The job has it only sealed, with a key that the controller gives
// to the submitter and to the job's own members. Its strings need not be UTF-8.
type Private struct {
	// Env is the environment as sbatch passes it on. It has the SLURM_* variables that repeat an option, such as
	// SLURM_CPUS_PER_TASK, and none that depends on the allocation. It has no Nomad token, and nothing else that
	// describes an allocation from which the job was submitted.
	Env []string
	// Script is empty for an interactive job, and Args are the script's.
	Script string
	Args   []string
}

// Seal returns the task's variables that carry p.
func (p Private) Seal(key []byte) (map[string]string, error) {
	sealer, err := newCipher(key)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	if err := errors.Join(gob.NewEncoder(zipper).Encode(p), zipper.Close()); err != nil {
		return nil, fmt.Errorf("pack the script and the environment: %w", err)
	}
	text := sealedFormat + base64.StdEncoding.EncodeToString(sealer.Seal(nil, nil, packed.Bytes(), nil))
	if len(text) > MaxSealed {
		return nil, fmt.Errorf("the script, its arguments and the environment take %d KiB when compressed, and the limit is %d KiB: "+
			"keep data in files of their own", len(text)>>10, MaxSealed>>10)
	}
	variables := map[string]string{}
	for piece := range slices.Chunk([]byte(text), pieceSize) {
		variables[EnvSealedPrefix+strconv.Itoa(len(variables))] = string(piece)
	}
	return variables, nil
}

// Open is the inverse of Seal. getenv returns a variable of the task.
func Open(getenv func(string) string, key []byte) (p Private, err error) {
	var pieces strings.Builder
	for i := 0; getenv(EnvSealedPrefix+strconv.Itoa(i)) != ""; i++ {
		pieces.WriteString(getenv(EnvSealedPrefix + strconv.Itoa(i)))
	}
	text, known := strings.CutPrefix(pieces.String(), sealedFormat)
	if !known {
		return p, fmt.Errorf("the job's script is missing, or has a format that this gangctl doesn't know (%.8q): upgrade it", text)
	}
	opener, err := newCipher(key)
	if err != nil {
		return p, err
	}
	packed, err := base64.StdEncoding.DecodeString(text)
	if err == nil {
		packed, err = opener.Open(nil, nil, packed, nil)
	}
	if err != nil {
		return p, fmt.Errorf("the job's script was sealed for another job or another owner, so submit it again with sbatch: %w", err)
	}
	unzipper, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = gob.NewDecoder(unzipper).Decode(&p)
	}
	if err != nil {
		return p, fmt.Errorf("unpack the script and the environment: %w", err)
	}
	return p, nil
}

func newCipher(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("use the job's key: %w", err)
	}
	return cipher.NewGCMWithRandomNonce(block)
}
