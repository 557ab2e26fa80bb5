package report

// A client says what it is in the header CallerHeader, in case its Nomad address is that of a proxy.
const (
	CallerHeader = "X-Caravan-Caller"
	// CallerCommand is given jobs and allocations as Nomad stores them. Its submissions are held like any others.
	CallerCommand = "command"
	// CallerAgent is a controller or a proxy. It is refused, since it must have Nomad itself.
	CallerAgent = "agent"
)

// ProxyHealth describes a controller's proxy.
type ProxyHealth struct {
	// Address is the URL at which the proxy listens.
	Address string `json:"address"`
	// MaxConnections is the most connections that it opens to Nomad from one address. SharesAddress says that
	// Nomad counts those together with the controller's own.
	MaxConnections int  `json:"max_connections"`
	SharesAddress  bool `json:"shares_address"`
	// Streams counts the blocking queries, streams and websockets that are open, of at most MaxStreams.
	// RefusedStreams counts those that it has turned away since its start.
	Streams        int    `json:"streams"`
	MaxStreams     int    `json:"max_streams"`
	RefusedStreams uint64 `json:"refused_streams"`
}
