package plot

import (
	"math"

	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"
)

// Lengths are in points. The renderer takes whole pixels, of which a point has several.
const (
	scale       = 2
	panelWidth  = 520
	panelHeight = 380
	legendRow   = 16
)

const (
	textColour = "222222"
	gridColour = "e3e3e3"
)

// colour cycles through Okabe and Ito's palette, which colour-blind readers can tell apart.
func colour(i int) string {
	palette := [...]string{"d55e00", "0072b2", "009e73", "cc79a7", "e69f00", "56b4e9", "555555"}
	return palette[i%len(palette)]
}

type canvas struct{ chartdraw.Renderer }

type point struct{ x, y float64 }

func pixel(v float64) int { return int(math.Round(v * scale)) }

func (c canvas) path(points []point) {
	c.MoveTo(pixel(points[0].x), pixel(points[0].y))
	for _, p := range points[1:] {
		c.LineTo(pixel(p.x), pixel(p.y))
	}
}

func (c canvas) background(width int) {
	c.SetFillColor(drawing.ColorWhite)
	c.path([]point{{0, 0}, {float64(width), 0}, {float64(width), panelHeight}, {0, panelHeight}})
	c.Close()
	c.Fill()
}

func (c canvas) line(hex string, width float64, points ...point) {
	if len(points) == 0 {
		return
	}
	c.ResetStyle()
	c.SetStrokeColor(drawing.ColorFromHex(hex))
	c.SetStrokeWidth(width * scale)
	if len(points) == 1 {
		c.Circle(width*scale, pixel(points[0].x), pixel(points[0].y))
	} else {
		c.path(points)
	}
	c.Stroke()
}

// measure sets the font, and returns the width of a text in it.
func (c canvas) measure(text string, size float64) float64 {
	c.ResetStyle()
	c.SetFont(chartdraw.GetDefaultFont())
	c.SetFontColor(drawing.ColorFromHex(textColour))
	c.SetFontSize(size * scale)
	return float64(c.MeasureText(text).Width()) / scale
}

// text draws text at a point on its baseline. anchor is 0 to start there, 0.5 to centre, and 1 to end there.
func (c canvas) text(text string, size float64, at point, anchor float64) {
	c.Text(text, pixel(at.x-anchor*c.measure(text, size)), pixel(at.y))
}

func (c canvas) panel(chart Chart, offset float64) {
	left, right, bottom := offset+62, offset+panelWidth-22, float64(panelHeight-46)
	c.text(chart.Title, 11, point{left, 24}, 0)
	top := c.legend(chart.Series, left, right)
	var xs, ys []float64
	for _, s := range chart.Series {
		xs, ys = append(xs, s.X...), append(ys, s.Y...)
	}
	x, y := newAxis(xs, left, right), newAxis(ys, bottom, top)
	for _, v := range x.ticks() {
		c.line(gridColour, 0.5, point{x.at(v), top}, point{x.at(v), bottom})
		c.text(x.label(v), 8.5, point{x.at(v), bottom + 16}, 0.5)
	}
	for _, v := range y.ticks() {
		c.line(gridColour, 0.5, point{left, y.at(v)}, point{right, y.at(v)})
		c.text(y.label(v), 8.5, point{left - 6, y.at(v) + 4}, 1)
	}
	c.line(textColour, 0.5, point{left, top}, point{left, bottom}, point{right, bottom})
	c.text(chart.XLabel, 9, point{(left + right) / 2, bottom + 35}, 0.5)
	c.verticalText(chart.YLabel, point{offset + 19, (top + bottom) / 2})
	// The first series is drawn last, so that it lies on top.
	for i := len(chart.Series) - 1; i >= 0; i-- {
		c.line(colour(i), 1.5, chart.Series[i].points(x, y)...)
	}
}

func (s Series) points(x, y axis) []point {
	var points []point
	for i := range min(len(s.X), len(s.Y)) {
		if finite(s.X[i]) && finite(s.Y[i]) {
			points = append(points, point{x.at(s.X[i]), y.at(s.Y[i])})
		}
	}
	return points
}

func (c canvas) verticalText(text string, middle point) {
	width := c.measure(text, 9)
	c.SetTextRotation(-math.Pi / 2)
	c.Text(text, pixel(middle.x), pixel(middle.y+width/2))
	c.ClearTextRotation()
}

// legend draws the names of the series, and returns the y coordinate at which the chart can start.
func (c canvas) legend(series []Series, left, right float64) float64 {
	at := point{left, 44}
	for i, s := range series {
		width := 20 + c.measure(s.Name, 9)
		if at.x > left && at.x+width > right {
			at = point{left, at.y + legendRow}
		}
		c.line(colour(i), 2.5, point{at.x, at.y - 4}, point{at.x + 15, at.y - 4})
		c.text(s.Name, 9, point{at.x + 20, at.y}, 0)
		at.x += width + 14
	}
	return at.y + legendRow
}
