//! Replaces the functions of libc whose results differ from V8's in the last bit. V8's come from fdlibm.

#[unsafe(no_mangle)]
extern "C" fn exp(x: f64) -> f64 {
    if x == 1.0 { std::f64::consts::E } else { libm::exp(x) }
}

/// V8 keeps fdlibm's first method, which sums the series in one of three ways.
#[unsafe(no_mangle)]
extern "C" fn log(x: f64) -> f64 {
    const LN_2: [u64; 2] = [0x3FE6_2E42_FEE0_0000, 0x3DEA_39EF_3579_3C76];
    const EVEN: [u64; 3] = [0x3FD9_9999_9997_FA04, 0x3FCC_71C5_1D8E_78AF, 0x3FC3_9A09_D078_C69F];
    const ODD: [u64; 4] = [0x3FE5_5555_5555_5593, 0x3FD2_4924_9422_9359, 0x3FC7_4664_96CB_03DE, 0x3FC2_F112_DF3E_5244];
    if !(x > 0.0 && x.is_finite()) {
        return libm::log(x);
    }
    // x is (1 + f) times 2 to the power k, with 1 + f between the square roots of a half and of two.
    let top = (libm::frexp(x).0.to_bits() >> 32) & 0xF_FFFF;
    let k = libm::ilogb(x) + i32::from(top >= 0x6_A09C);
    let f = libm::scalbn(x, -k) - 1.0;
    let [high, low] = LN_2.map(|part| f64::from(k) * f64::from_bits(part));

    let s = f / (2.0 + f);
    let z = s * s;
    let half_square = 0.5 * f * f;
    let series = |terms: &[u64]| terms.iter().rfold(0.0, |sum, &term| f64::from_bits(term) + z * z * sum);
    let rest = z * series(&ODD) + z * z * series(&EVEN);
    let correction = match top {
        0 | 0xF_FFFE.. => f * f * (0.5 - f * (1.0 / 3.0)) - low,
        0x6_147A..=0x6_B851 => half_square - (s * (half_square + rest) + low),
        _ => s * (f - rest) - low,
    };
    high - (correction - f)
}

#[unsafe(no_mangle)]
extern "C" fn log2(x: f64) -> f64 {
    libm::log2(x)
}

/// As fdlibm first did it, this scales the natural logarithm of what is left after a power of two.
#[unsafe(no_mangle)]
extern "C" fn log10(x: f64) -> f64 {
    const LOG10_2_HIGH: f64 = f64::from_bits(0x3FD3_4413_509F_6000);
    const LOG10_2_LOW: f64 = f64::from_bits(0x3D59_FEF3_11F1_2B36);
    if !(x > 0.0 && x.is_finite()) {
        return libm::log(x);
    }
    let power = libm::ilogb(x) + i32::from(x < 1.0);
    let rest = libm::scalbn(x, -power);
    let power = f64::from(power);
    power * LOG10_2_LOW + std::f64::consts::LOG10_E * log(rest) + power * LOG10_2_HIGH
}
