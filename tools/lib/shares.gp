# What each link carried over time, stacked, in a panel for each tunnel. $DATA has a line
# "PREFIX NAME", with a tab, for each tunnel. PREFIX.shares has lines of "SECONDS MBIT/S...", with a
# rate for each link.
field(i, n) = system(sprintf('sed -n %dp "$DATA" | cut -f %d', i, n))
tunnels = int(system('wc -l <"$DATA"'))
shares(i) = field(i, 1).".shares"
colour(i) = word("#1d4ed8 #d97706 #059669 #dc2626 #7c3aed #0891b2 #db2777 #9ca3af", 1 + (i - 1) % 8)
array LINKS[tunnels]
seconds = most = 0
do for [i = 1:tunnels] {
    stats shares(i) using 1 nooutput
    LINKS[i] = STATS_columns - 1
    stats shares(i) using 1:(sum [k = 1:LINKS[i]] column(k + 1)) nooutput
    seconds = STATS_max_x > seconds ? STATS_max_x : seconds
    most = STATS_max_y > most ? STATS_max_y : most
}

height = 100.0 + 130 * tunnels
set terminal svg noenhanced size 760, height font "sans-serif,12" background "white"
set border 3
set tics nomirror
set grid ytics
set style fill solid noborder
set xrange [0:seconds]
set yrange [0:most > 0 ? 1.2 * most : 1]
set ylabel "Mbit/s"
set format x ""
set multiplot layout tunnels, 1 margins 0.09, 0.98, 45 / height, 1 - 55 / height spacing 0, 16 / height \
    title system("printenv TITLE") font "sans-serif Bold,12"

set key at screen 0.53, 1 - 28 / height center top horizontal maxrows 1 samplen 1 reverse Left
do for [i = 1:tunnels] {
    if (i == tunnels) {
        set format x "%g"
        set xlabel "seconds" offset 0, 0.5
    }
    set label 1 field(i, 2) at graph 0.01, 0.93 font "sans-serif Bold,12" front
    plot for [link = LINKS[i]:1:-1] shares(i) using 1:(sum [k = 1:link] column(k + 1)) \
        with filledcurves y=0 linecolor rgb colour(link) notitle, \
        for [link = 1:LINKS[i]] keyentry with boxes linecolor rgb colour(link) title "link ".link
    unset key
}
unset multiplot
