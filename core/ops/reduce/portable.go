package reduce

import "bytes"

// The kernels that run on any CPU; folder and family give their contracts.

func addRuns[T number](dst, x []byte, n int) {
	out, in := view[T](dst), view[T](x)
	for i := range out {
		run := in[i*n:][:n]
		sum := run[0]
		if n < 8 {
			run = run[1:]
		} else {
			a, b, c, d, e, f, g, h := run[0], run[1], run[2], run[3], run[4], run[5], run[6], run[7]
			for run = run[8:]; len(run) >= 8; run = run[8:] {
				a, b, c, d = a+run[0], b+run[1], c+run[2], d+run[3]
				e, f, g, h = e+run[4], f+run[5], g+run[6], h+run[7]
			}
			sum = ((a + b) + (c + d)) + ((e + f) + (g + h))
		}
		for _, v := range run {
			sum += v
		}
		out[i] = sum
	}
}

func addRows[T number](dst, x []byte, n, stride int) {
	out, in := view[T](dst), view[T](x)
	copy(out, in)
	i := 1
	for ; i+1 < n; i += 2 {
		a, b := in[i*stride:][:len(out)], in[(i+1)*stride:][:len(out)]
		for j := range out {
			out[j] += a[j] + b[j]
		}
	}
	if i < n {
		for j, v := range in[i*stride:][:len(out)] {
			out[j] += v
		}
	}
}

func multiplyRuns[T number](dst, x []byte, n int) {
	out, in := view[T](dst), view[T](x)
	for i := range out {
		product := in[i*n]
		for _, v := range in[i*n+1:][:n-1] {
			product *= v
		}
		out[i] = product
	}
}

func multiplyRows[T number](dst, x []byte, n, stride int) {
	out, in := view[T](dst), view[T](x)
	copy(out, in)
	for i := 1; i < n; i++ {
		for j, v := range in[i*stride:][:len(out)] {
			out[j] *= v
		}
	}
}

func maxRuns[T realNumber](dst, x []byte, n int) {
	out, in := view[T](dst), view[T](x)
	for i := range out {
		run := in[i*n:][:n]
		a, b := run[0], run[n-1]
		for ; len(run) >= 4; run = run[4:] {
			a, b = max(a, max(run[0], run[1])), max(b, max(run[2], run[3]))
		}
		for _, v := range run {
			a = max(a, v)
		}
		out[i] = max(a, b)
	}
}

func minRuns[T realNumber](dst, x []byte, n int) {
	out, in := view[T](dst), view[T](x)
	for i := range out {
		run := in[i*n:][:n]
		a, b := run[0], run[n-1]
		for ; len(run) >= 4; run = run[4:] {
			a, b = min(a, min(run[0], run[1])), min(b, min(run[2], run[3]))
		}
		for _, v := range run {
			a = min(a, v)
		}
		out[i] = min(a, b)
	}
}

func maxRows[T realNumber](dst, x []byte, n, stride int) {
	out, in := view[T](dst), view[T](x)
	copy(out, in)
	for i := 1; i < n; i++ {
		for j, v := range in[i*stride:][:len(out)] {
			out[j] = max(out[j], v)
		}
	}
}

func minRows[T realNumber](dst, x []byte, n, stride int) {
	out, in := view[T](dst), view[T](x)
	copy(out, in)
	for i := 1; i < n; i++ {
		for j, v := range in[i*stride:][:len(out)] {
			out[j] = min(out[j], v)
		}
	}
}

func anyRuns(dst, x []byte, n int) {
	for i := range dst {
		dst[i] = byteOf(bytes.Count(x[i*n:][:n], []byte{0}) < n)
	}
}

func allRuns(dst, x []byte, n int) {
	for i := range dst {
		dst[i] = byteOf(bytes.IndexByte(x[i*n:][:n], 0) < 0)
	}
}

func byteOf(b bool) byte {
	if b {
		return 1
	}
	return 0
}

func isNaN[T realNumber](v T) bool { return v != v }

func find[T realNumber](x, value []byte) int {
	want := view[T](value)[0]
	for i, v := range view[T](x) {
		if v == want || isNaN(v) {
			return i
		}
	}
	return 0
}

func locate[T realNumber](dst []int64, x []byte, n, stride int, greatest bool) {
	var space [locateWidth]T
	in, best := view[T](x), space[:len(dst)]
	copy(best, in)
	clear(dst)
	for i := 1; i < n; i++ {
		row := in[i*stride:][:len(best)]
		// A NaN never loses a comparison, and the first one stays.
		if greatest {
			for j, v := range row {
				if loses := v <= best[j]; !loses && !isNaN(best[j]) {
					best[j], dst[j] = v, int64(i)
				}
			}
		} else {
			for j, v := range row {
				if loses := v >= best[j]; !loses && !isNaN(best[j]) {
					best[j], dst[j] = v, int64(i)
				}
			}
		}
	}
}
