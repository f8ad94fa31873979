# A transfer's rate over time. $DATA is its log, with lines of "UNIX-TIME BYTES-SO-FAR". Each line of
# $BANDS, "UNIX-TIME LABEL" with a tab, begins a shaded band, and the last ends the plot.
band_start(i) = real(system(sprintf('sed -n %dp "$BANDS" | cut -f 1', i)))
band_label(i) = system(sprintf('sed -n %dp "$BANDS" | cut -f 2', i))
band_count = int(system('wc -l <"$BANDS"'))
start = band_start(1)
seconds = band_start(band_count) - start

set terminal svg noenhanced size 860, 360 font "sans-serif,13" background "white"
set title system("printenv TITLE") font "sans-serif Bold,15"
unset key
set border 3
set tics nomirror
set grid ytics
set xlabel "seconds"
set xrange [0:seconds]
# The links' rates differ sixtyfold, so the scale is logarithmic. Zero is drawn at its floor.
floor_mbit = 0.1
set ylabel "Mbit/s (logarithmic)"
set logscale y
set yrange [floor_mbit:400]
set ytics ("0" floor_mbit, 1, 10, 100)

colours = "#dbeafe #dcfce7 #fef3c7 #fce7f3 #e5e7eb"
do for [i = 1:band_count - 1] {
    left = band_start(i) - start
    right = band_start(i + 1) - start
    same = 1
    while (band_label(same) ne band_label(i)) { same = same + 1 }
    set object rectangle from first left, graph 0 to first right, graph 1 behind \
        fillcolor rgb word(colours, 1 + (same - 1) % words(colours)) fillstyle solid noborder
    if (right - left > seconds / 20) {
        set label band_label(i) at first (left + right) / 2, graph 0.94 center font "sans-serif Bold"
    }
}

bin = 0.2
bin_count = ceil(seconds / bin)
array bytes[bin_count]
do for [i = 1:bin_count] { bytes[i] = 0 }
before = 0
take(time, total) = (i = 1 + floor((time - start) / bin), \
                     i >= 1 && i <= bin_count ? (bytes[i] = bytes[i] + total - before) : 0, \
                     before = total, 1)
set table $unused
plot system("printenv DATA") using (take($1, $2)) with table
unset table
rate(i) = bytes[i] * 8 / 1e6 / bin
plot bytes using (($1 - 0.5) * bin):(rate(int($1)) > floor_mbit ? rate(int($1)) : floor_mbit) \
    with lines linewidth 2 linecolor "#1d4ed8"
