// The `upsweep` program: its flags, its help and its exit codes.

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/number.h"

namespace upsweep::cli {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;
constexpr int kExitNoServer = 3;

constexpr const char* kExamples = R"(Examples:
  upsweep scan sum rain.csv --column rain
  upsweep histogram image.npy --channels --unit-bins 256
  upsweep info

Exit codes:
  1  a file or a request was refused
  2  the command line is wrong
  3  no server answered)";

constexpr const char* kScanExamples = R"(Examples:
  upsweep scan sum rain.csv --column rain
  upsweep scan max rain.csv --indices when.csv
  upsweep scan sum image.npy --axis 0 -o sums.npy
  upsweep scan recurrence rain.csv --coefficient 0.9 --reverse
  seq 5 | upsweep scan prod -)";

constexpr const char* kHistogramExamples = R"(Examples:
  upsweep histogram rain.csv --column rain --bins 4 --range 0 20
  upsweep histogram image.npy --channels --unit-bins 256 -o counts.npy)";

// Adds an option whose value `apply` takes, or refuses by returning false.
template <typename Apply>
CLI::Option* AddValue(CLI::App& app, const std::string& name, const std::string& type,
                      const std::string& help, const Apply& apply) {
  const auto callback = [=](const std::string& text) {
    if (!apply(text)) throw CLI::ValidationError(name, "\"" + text + "\" is not " + type);
  };
  return app.add_option_function<std::string>(name, callback, help)->type_name(type);
}

CLI::Option* AddPath(CLI::App& app, const std::string& name, const std::string& help,
                     std::string& path) {
  return AddValue(app, name, "PATH", help, [&path](const std::string& text) {
    path = text;
    return !text.empty();
  });
}

template <typename T, typename Target>
CLI::Option* AddChoice(CLI::App& app, const std::string& name, const std::string& help,
                       Target& target, const std::vector<std::pair<std::string, T>>& choices) {
  std::string type;
  for (const auto& choice : choices) absl::StrAppend(&type, type.empty() ? "" : "|", choice.first);
  return AddValue(app, name, type, help, [&target, choices](const std::string& text) {
    for (const auto& [word, value] : choices) {
      if (!absl::EqualsIgnoreCase(word, text)) continue;
      target = value;
      return true;
    }
    return false;
  });
}

// CLI11 would read floats as long double, and so round them twice.
std::optional<Number> ParseFlagNumber(const std::string& text) {
  // "1,500" has two readings.
  if (absl::StrContains(text, ",")) return std::nullopt;
  return ParseNumber(text, DecimalMark::kPoint);
}

void AddBackendFlags(CLI::App& app, BackendOptions& options) {
  app.add_option("--server", options.address,
                 "HOST:PORT or unix:PATH. Without it, a private server runs for this command")
      ->type_name("ADDRESS")
      ->envname("UPSWEEP_SERVER")
      ->group("Server");
  AddChoice<Device>(app, "--device", "Where to compute. The result has the same bits anywhere",
                    options.device,
                    {{"auto", Device::kAuto}, {"cpu", Device::kCpu}, {"gpu", Device::kGpu}})
      ->group("Server");
  AddValue(app, "--timeout", "SECONDS", "Give up on the server after so long",
           [&options](const std::string& text) {
             const std::optional<Number> seconds = ParseFlagNumber(text);
             if (seconds && seconds->real > 0) options.timeout = absl::Seconds(seconds->real);
             return seconds && seconds->real > 0;
           })
      ->group("Server");
}

void AddInputFlags(CLI::App& app, std::string& path, ReadOptions& options) {
  AddPath(app, "FILE", "A .npy or CSV file, or - for standard input", path)->required();
  CsvOptions& csv = options.csv;
  app.add_option("--column", csv.columns, "Use this CSV column, by name or position. Repeatable")
      ->type_name("NAME")
      ->allow_extra_args(false)
      ->group("Input");
  AddChoice<char>(app, "--separator", "What stands between CSV cells", csv.separator,
                  {{"comma", ','}, {"semicolon", ';'}, {"bar", '|'}, {"tab", '\t'}, {"space", ' '}})
      ->group("Input");
  AddChoice<DecimalMark>(app, "--decimal", "The decimal mark in CSV numbers", csv.decimal_mark,
                         {{"point", DecimalMark::kPoint}, {"comma", DecimalMark::kComma}})
      ->group("Input");
  AddChoice<bool>(app, "--header", "Whether the first CSV row holds names", csv.has_header,
                  {{"yes", true}, {"no", false}})
      ->group("Input");
  app.add_option("--skip-lines", csv.skip_lines, "Ignore so many lines at a CSV file's start")
      ->type_name("N")
      ->check(CLI::NonNegativeNumber.description(""))
      ->group("Input");
  AddChoice<bool>(app, "--input-dtype", "Read a .npy file of type <V2 as bf16", options.bf16,
                  {{"bf16", true}})
      ->group("Input");
}

bool SetInit(const std::string& text, ScanOptions& options) {
  const std::optional<Number> number = ParseFlagNumber(text);
  if (!number) return false;
  if (number->kind == Number::Kind::kSigned) {
    options.init = static_cast<int64_t>(number->bits);
  } else if (number->kind == Number::Kind::kUnsigned) {
    options.init = number->bits;
  } else {
    options.init = number->real;
  }
  return true;
}

// Standard output takes the scan itself, unless another result has claimed it.
void SettleOutputs(ScanCommand& command) {
  const std::vector<std::string> paths = {command.output, command.indices, command.totals};
  const auto claims = std::ranges::count(paths, "-");
  if (claims > 1) throw CLI::ValidationError("only one result can go to standard output");
  if (claims == 0 && command.output.empty()) command.output = "-";
}

CLI::App* AddScan(CLI::App& program, ScanCommand& command) {
  CLI::App& app = *program.add_subcommand("scan", "Running sums, products, extremes and more");
  ScanOptions& options = command.options;
  std::vector<std::pair<std::string, Operator>> operators;
  for (int i = 1; ParseOperator(Name(static_cast<Operator>(i))); ++i) {
    operators.emplace_back(Name(static_cast<Operator>(i)), static_cast<Operator>(i));
  }
  AddChoice(app, "OPERATOR", "What to compute", command.op, operators)->required();
  AddInputFlags(app, command.input, command.read);
  AddPath(app, "-o,--output", "Write to this .npy or CSV file, not to standard output",
          command.output);
  app.add_option_function<int>(
         "--axis", [&command](int axis) { command.axis = axis; },
         "The axis to scan along. Default: -1 for .npy, 0 (down the columns) for CSV")
      ->type_name("N");
  CLI::Option* exclusive =
      app.add_flag("--exclusive", options.exclusive, "Leave each element out of its own output");
  app.add_flag("--reverse", options.reverse, "Scan from the end");
  app.add_flag("--include-initial", options.include_initial, "Also output each line's start value")
      ->excludes(exclusive);
  AddValue(app, "--init", "NUMBER", "Start each line from this value",
           [&options](const std::string& text) { return SetInit(text, options); });
  AddValue(app, "--dtype", "i8..i64|u8..u64|f16|bf16|f32|f64", "The output's type",
           [&options](const std::string& text) {
             options.dtype = ParseDtype(absl::AsciiStrToLower(text));
             return options.dtype.has_value();
           });
  AddPath(app, "--offsets", "Restart at these positions, from 0 to the axis' length",
          command.offsets);
  AddPath(app, "--indices", "For min and max: write where each result came from", command.indices);
  AddPath(app, "--totals", "Write each line's final value. - prints them instead of the scan",
          command.totals);
  AddValue(app, "--coefficient", "NUMBER|PATH", "The recurrence's a, in h[i] = a[i]*h[i-1] + x[i]",
           [&command](const std::string& text) {
             if (const std::optional<Number> number = ParseFlagNumber(text)) {
               command.options.coefficient = number->real;
             } else {
               command.coefficients = text;
             }
             return !text.empty();
           });
  app.add_flag("--skip-nan", options.skip_nan, "Step over NaN and empty cells");
  app.add_flag("--wrap", options.wrap, "Let integers wrap around, rather than fail");
  app.footer(kScanExamples);
  app.callback([&command] { SettleOutputs(command); });
  return &app;
}

CLI::App* AddHistogram(CLI::App& program, HistogramCommand& command, EvenBins& even) {
  CLI::App& app = *program.add_subcommand("histogram", "Count samples in bins");
  HistogramOptions& options = command.options;
  AddInputFlags(app, command.input, command.read);
  AddPath(app, "-o,--output", "Write to this CSV file, or the counts alone to this .npy file",
          command.output);
  CLI::Option* bins =
      app.add_option("--bins", even.count, "So many bins of equal width. Default: 10")
          ->type_name("N");
  const auto set_range = [&even](const std::vector<std::string>& ends) {
    const std::optional<Number> low = ParseFlagNumber(ends.front());
    const std::optional<Number> high = ParseFlagNumber(ends.back());
    if (!low || !high) throw CLI::ValidationError("--range", "it takes two numbers");
    even.range = Range{low->real, high->real};
  };
  CLI::Option* range = app.add_option_function<std::vector<std::string>>(
                              "--range", set_range, "The bins' span. Default: the samples' range")
                           ->expected(2)
                           ->allow_extra_args(false)
                           ->option_text("LO HI");
  CLI::Option* edges = AddPath(app, "--edges", "Take the bins' edges from this file", command.edges)
                           ->excludes(bins, range);
  CLI::Option* unit =
      app.add_option_function<int64_t>(
             "--unit-bins", [&options](int64_t count) { options.bins = UnitBins{count}; },
             "So many bins of width 1, from 0")
          ->type_name("N")
          ->excludes(bins, range, edges);
  AddPath(app, "--weights", "Sum these weights, one for each sample", command.weights);
  app.add_flag("--half-open", options.half_open, "Leave the upper edge out of the last bin too");
  app.add_flag("--absolute", options.absolute, "Bin the magnitudes");
  app.add_flag("--per-row", options.per_row, "One histogram for each row");
  app.add_flag("--channels", command.channels, "One histogram for each place on the last axis");
  app.footer(kHistogramExamples);
  app.callback([&options, &even, unit] {
    if (unit->empty()) options.bins = even;
  });
  return &app;
}

int Fail(int exit_code, absl::string_view message) {
  std::fputs(absl::StrCat("upsweep: ", message, "\n").c_str(), stderr);
  return exit_code;
}

int ExitCode(const absl::Status& status) {
  if (status.ok()) return 0;
  const bool no_server = absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
  return Fail(no_server ? kExitNoServer : kExitFailure, status.message());
}

int Main(int argc, char** argv) {
  CLI::App program("Prefix scans and histograms of .npy and CSV files, on a GPU or the CPU.",
                   "upsweep");
  program.set_version_flag("--version", "upsweep " UPSWEEP_VERSION);
  program.require_subcommand(0, 1);

  ScanCommand scan_command;
  HistogramCommand histogram_command;
  EvenBins even_bins;
  BackendOptions backend;
  CLI::App* scan = AddScan(program, scan_command);
  CLI::App* histogram = AddHistogram(program, histogram_command, even_bins);
  CLI::App* info = program.add_subcommand("info", "Show a server's devices, limits and types");
  for (CLI::App* command : {scan, histogram, info}) AddBackendFlags(*command, backend);
  // Set last, as commands would inherit it.
  program.footer(kExamples);

  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return program.exit(request);
  } catch (const CLI::ParseError& error) {
    return Fail(kExitUsage, absl::StrCat(error.what(), "\nAdd --help to see the usage."));
  }
  if (scan->parsed()) return ExitCode(RunScan(scan_command, backend));
  if (histogram->parsed()) return ExitCode(RunHistogram(histogram_command, backend));
  if (info->parsed()) return ExitCode(RunInfo(backend));
  std::fputs(program.help().c_str(), stderr);
  return kExitUsage;
}

}  // namespace
}  // namespace upsweep::cli

int main(int argc, char** argv) {
  try {
    return upsweep::cli::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("upsweep: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "upsweep: %s\n", error.what());
  }
  return upsweep::cli::kExitFailure;
}
