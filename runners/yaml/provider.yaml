# Beam YAML's names for the transforms. A transform's `config` holds its Python arguments.
- type: python
  config: {}
  transforms:
    ReadTable: beam_ldp.ReadTable
    ReadReports: beam_ldp.ReadReports
    DecodeReports: beam_ldp.DecodeReports
    Randomise: beam_ldp.Randomise
    EstimateFrequencies: beam_ldp.EstimateFrequencies
    FindHeavyHitters: beam_ldp.FindHeavyHitters
    SumRounds: beam_ldp.SumRounds
    TrackStatistic: beam_ldp.TrackStatistic
    Blend: beam_ldp.Blend
    ToRows: beam_ldp.ToRows
    WriteReports: beam_ldp.WriteReports
    WriteEstimates: beam_ldp.WriteEstimates
