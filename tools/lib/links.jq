# The results of tools/links and tools/bond, and their table.

# From the lines of `figure`, as raw input.
def figures_from_csv:
    reduce (inputs | split(",")) as [$row, $round, $name, $unit, $value, $recovered] ({};
        .[$name] |= {
            unit: $unit,
            samples: (.samples + [$value | tonumber]),
            lower_bound: (.lower_bound or $recovered == "false")
        })
    | map_values(.median = (.samples | sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2));

def rounded: (if . >= 100 then 1 elif . >= 10 then 10 else 100 end) as $scale | . * $scale | round / $scale;

def spaces($count): [range($count) | " "] | join("");

def cell: if . == null then "-" else (if .lower_bound then ">" else "" end) + "\(.median | rounded)" end;

# A column is its heading, and then a cell for each tunnel.
def figure_column($name):
    [.[].figures[$name]]
    | (map(.unit // empty)[0] | if IN("count", "datagrams", "ratio") then "" else ", \(.)" end) as $unit
    | [$name + $unit] + map(cell);

def ratio_column($reference):
    (.[$reference].figures.rate.median // 0 | select(. > 0)) as $rate
    | ["/ \($reference)", (.[].figures.rate | if . then .median /= $rate else . end | cell)];

def table($references):
    (reduce (.[].figures | keys_unsorted[]) as $name ([]; . + ([$name] - .))) as $names
    | [["", .[].title] | (map(length) | max) as $width | map(. + spaces($width - length))]
    + ([$names[] as $name | figure_column($name), (select($name == "rate") | ratio_column($references[]))]
        | map((map(length) | max) as $width | map(spaces($width - length) + .)))
    | transpose[] | "  " + join("   ");

def report($references):
    "\(.rounds) x \(.seconds) s on \(.machine)"
    + if .rows.cellular then "; cellular links are \(if .traces then "recorded" else "generated" end)" else "" end,
    (.rows | to_entries[] | "", "\(.key): \(.value.description)", (.value.tunnels | table($references)));
