# Optuna chooses each trial from the earlier ones. ASHA stops the trials that lag on validation forecasting.
random:
  pretrain.learning_rate: {loguniform: [3e-4, 2e-2]}
  pretrain.weight_decay: {loguniform: [1e-3, 0.3]}
  pretrain.batch_size: {choice: [384, 768, 1536]}
searcher: optuna
samples: 24
asha: {grace_parts: 3, reduction_factor: 2}
