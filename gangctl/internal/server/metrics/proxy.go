package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"caravan/gangctl/internal/report"
)

// WatchProxy adds the metrics of this controller's proxy, which it asks for at each scrape. Call it at most once.
func (m *Metrics) WatchProxy(health func() *report.ProxyHealth) {
	auto := promauto.With(m.registry)
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "caravan_proxy_streams", Help: "Blocking queries, streams and websockets that are open through the proxy.",
	}, func() float64 { return float64(health().Streams) })
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "caravan_proxy_max_streams", Help: "The most blocking queries, streams and websockets that the proxy holds.",
	}, func() float64 { return float64(health().MaxStreams) })
	auto.NewCounterFunc(prometheus.CounterOpts{
		Name: "caravan_proxy_refused_streams_total", Help: "Blocking queries, streams and websockets that the proxy had no connection for.",
	}, func() float64 { return float64(health().RefusedStreams) })
}
