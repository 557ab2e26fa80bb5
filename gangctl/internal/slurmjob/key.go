package slurmjob

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Key returns the key that seals the Private of one owner's job. secret is the controllers'.
func Key(secret []byte, namespace, id, owner string) []byte {
	return digest(secret, "key", namespace, id, owner)
}

// Claim says whose job a workload submits. Nomad doesn't record which workload has registered a job, so the job
// carries the claim in place of a login name. Only a holder of the job's key can make one, and it holds for one code.
type Claim struct {
	Owner string `json:"owner"`
	// Until is the latest time of submission, in Unix seconds. It keeps others from running the job again later.
	Until int64 `json:"until"`
}

const claimSeparator = "#"

// Sign returns the claim as a job carries it. code is that of the job's jobspec.Spec.
func (c Claim) Sign(key []byte, code string) string {
	until := strconv.FormatInt(c.Until, 10)
	return strings.Join([]string{until, fmt.Sprintf("%.16x", digest(key, "claim", until, code)), c.Owner}, claimSeparator)
}

// ReadClaim returns the claim of a job, if signed is one that was made for that job and that code.
func ReadClaim(signed string, secret []byte, namespace, id, code string) (claim Claim, valid bool) {
	parts := strings.SplitN(signed, claimSeparator, 3)
	if len(parts) != 3 || len(secret) == 0 {
		return Claim{}, false
	}
	claim.Owner = parts[2]
	claim.Until, _ = strconv.ParseInt(parts[0], 10, 64) // A bad number fails the comparison.
	return claim, hmac.Equal([]byte(signed), []byte(claim.Sign(Key(secret, namespace, id, claim.Owner), code)))
}

// Covers reports whether the claim holds for a job that was submitted at a time.
func (c Claim) Covers(submitted time.Time) bool { return submitted.Unix() <= c.Until }

func digest(key []byte, texts ...string) []byte {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%q", texts)
	return mac.Sum(nil)
}
