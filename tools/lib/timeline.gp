# Rate and ping over time, one above the other. $DATA has a line "PREFIX NAME", with a tab, for each
# tunnel: PREFIX.rate has lines of "SECONDS MBIT/S", and PREFIX.ping of "SECONDS MS". The first is
# drawn on top.
field(i, n) = system(sprintf('sed -n %dp "$DATA" | cut -f %d', i, n))
tunnels = int(system('wc -l <"$DATA"'))
colour(i) = word("#1d4ed8 #dc2626 #d97706 #9ca3af #059669 #7c3aed", 1 + (i - 1) % 6)
seconds = 0
do for [i = 1:tunnels] {
    stats field(i, 1).".rate" using 1 nooutput
    seconds = STATS_max > seconds ? STATS_max : seconds
}

set terminal svg noenhanced size 760, 400 font "sans-serif,12" background "white"
set border 3
set tics nomirror
set grid ytics
set xrange [0:seconds]
set multiplot layout 2, 1 margins 0.09, 0.98, 0.11, 0.82 spacing 0, 0.06 \
    title system("printenv TITLE") font "sans-serif Bold,12"

set key at screen 0.53, 0.93 center top vertical maxrows 2 samplen 2 reverse Left
set format x ""
set ylabel "Mbit/s"
set yrange [0:]
plot for [i = tunnels:1:-1] field(i, 1).".rate" with lines title field(i, 2) \
    linecolor rgb colour(i) linewidth (i == 1 ? 2 : 1.2)

unset key
set format x "%g"
set xlabel "seconds" offset 0, 0.5
set ylabel "ping, ms"
unset mytics
set logscale y
set yrange [*<10:100<*]
plot for [i = tunnels:1:-1] field(i, 1).".ping" every (seconds > 10 ? 3 : 1) with lines \
    linecolor rgb colour(i) linewidth (i == 1 ? 2 : 1.2)
unset multiplot
