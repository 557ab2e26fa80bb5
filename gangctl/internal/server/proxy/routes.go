package proxy

import "net/http"

func (p *Proxy) handle(*http.Request, []byte) (*answer, error) { return nil, nil }
