// The log: one line for each event, in text or JSON. spdlog's own calls go into it too.

#ifndef UPSWEEP_SERVER_TELEMETRY_LOG_H_
#define UPSWEEP_SERVER_TELEMETRY_LOG_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace upsweep::server {

enum class Level : uint8_t { kDebug, kInfo, kWarn, kError };

// `level` is debug, info, warn or error. From here on a thread writes the lines to standard error,
// and drops the oldest rather than make a call wait.
void StartLog(const std::string& level, bool json);

// Waits up to a second for the lines so far to be written, and says whether they were.
bool FlushLog();

int64_t DroppedLogLines();

bool IsLogged(Level level);

// The named values of an event. Names are the program's; values may be anyone's.
class Fields {
 public:
  Fields& Text(const char* name, std::string_view value);
  Fields& Integer(const char* name, int64_t value);
  Fields& Seconds(const char* name, double value);

  const std::string& formatted() const { return formatted_; }

 private:
  Fields& Add(const char* name, std::string_view formatted_value);

  std::string formatted_;
};

void Log(Level level, std::string_view message, const Fields& fields);

// Makes any bytes fit inside a JSON string, on one line, and harmless to a terminal.
std::string Escape(std::string_view text);

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_TELEMETRY_LOG_H_
