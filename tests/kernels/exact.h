// Arbitrary-precision numbers for the references, from MPFR.

#ifndef UPSWEEP_TESTS_KERNELS_EXACT_H_
#define UPSWEEP_TESTS_KERNELS_EXACT_H_

#include <mpfr.h>

namespace upsweep::kernels::test {

class Exact {
 public:
  // Enough for any sum of f64 values to be exact.
  static constexpr int kSumBits = 2240;
  // So many that a reference's own error is nothing beside f64's.
  static constexpr int kAmpleBits = 160;

  explicit Exact(long double value, int bits = kAmpleBits) {
    mpfr_init2(value_, bits);
    mpfr_set_ld(value_, value, MPFR_RNDN);
  }
  Exact(const Exact&) = delete;
  Exact& operator=(const Exact&) = delete;
  ~Exact() { mpfr_clear(value_); }

  void Set(double x) { mpfr_set_d(value_, x, MPFR_RNDN); }
  void Add(double x) { mpfr_add_d(value_, value_, x, MPFR_RNDN); }
  void Multiply(double x) { mpfr_mul_d(value_, value_, x, MPFR_RNDN); }

  // Adds exp(x - shift).
  void AddExp(double x, double shift) {
    Exact term(x);
    term.Add(-shift);
    mpfr_exp(term.value_, term.value_, MPFR_RNDN);
    mpfr_add(value_, value_, term.value_, MPFR_RNDN);
  }

  // Multiplies by exp(from - to).
  void Shift(double from, double to) {
    Exact factor(0);
    factor.AddExp(from, to);
    mpfr_mul(value_, value_, factor.value_, MPFR_RNDN);
  }

  long double LogPlus(double x) const {
    Exact result(0);
    mpfr_log(result.value_, value_, MPFR_RNDN);
    result.Add(x);
    return result.ToLongDouble();
  }

  long double ToLongDouble() const { return mpfr_get_ld(value_, MPFR_RNDN); }
  double ToDouble() const { return mpfr_get_d(value_, MPFR_RNDN); }

 private:
  mpfr_t value_;
};

}  // namespace upsweep::kernels::test

#endif  // UPSWEEP_TESTS_KERNELS_EXACT_H_
