# A grid of bar charts, each with its own scale from zero. $DATA has a line for each bar, with tabs:
# PANEL NAME VALUE LEAST MOST TEXT. A line spans LEAST to MOST, and TEXT follows it. Bars with the
# first line's NAME stand out.
panel(i) = system(sprintf('cut -f 1 "$DATA" | uniq | sed -n %dp', i))
panels = int(system('cut -f 1 "$DATA" | uniq | wc -l'))
rows = int(system('cut -f 1 "$DATA" | uniq -c | sort -n | tail -n 1'))
first = system('head -n 1 "$DATA" | cut -f 2')
across = panels % 2 == 1 && panels < 4 ? 1 : 2
down = (panels + across - 1) / across

set terminal svg noenhanced size 520 * across + 200 * (across == 1), 40 + down * (50 + 20 * rows) \
    font "sans-serif,12" background "white"
set datafile separator tab
set border 2
unset key
unset xtics
set ytics nomirror scale 0
set style fill solid noborder
set lmargin 30

set multiplot layout down, across title system("printenv TITLE") font ",15"
do for [i = 1:panels] {
    bars = sprintf('< awk -F "\t" ''$1 != last { n++; last = $1 } n == %d'' "$DATA"', i)
    set autoscale
    stats bars using 5 nooutput
    set xrange [0:STATS_max > 0 ? 1.25 * STATS_max : 1]
    set yrange [rows + 0.6:0.4]
    set title panel(i) font "sans-serif Bold,12" offset -9, -0.6
    plot bars using ($3 / 2):($0 + 1):($3 / 2):(0.42):(strcol(2) eq first ? 0x3b82f6 : 0xcbd5e1):ytic(2) \
             with boxxyerror linecolor rgb variable, \
         bars using 4:($0 + 1):($5 - $4):(0) with vectors nohead linewidth 2 linecolor "#1f2937", \
         bars using 5:($0 + 1):(strcol(6)) with labels left offset 0.5, 0
}
unset multiplot
